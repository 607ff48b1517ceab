# For `promtool test rules`. In each case the job "bad" must fire and the job "good" must not.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a stuck loop
    interval: 1m
    input_series:
      - {series: 'stream_som_loop_age_seconds{job="bad"}', values: '0+60x60'}
      - {series: 'stream_som_loop_age_seconds{job="good"}', values: '0x60'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomStalled", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: input waits and nothing commits, as against idle
    interval: 1m
    input_series:
      - {series: 'stream_som_consumer_lag{job="bad", source="input"}', values: '500x60'}
      - {series: 'stream_som_consumer_lag{job="good", source="input"}', values: '0x60'}
      - {series: 'stream_som_commits_total{job="bad"}', values: '7x60'}
      - {series: 'stream_som_commits_total{job="good"}', values: '7x60'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomStalled", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: a growing backlog, as against a shrinking one
    interval: 1m
    input_series:
      - {series: 'stream_som_consumer_lag{job="bad", source="input"}', values: '0+1000x60'}
      - {series: 'stream_som_consumer_lag{job="good", source="input"}', values: '900000-1000x60'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomLagGrowing", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: the back falls behind
    interval: 1m
    input_series:
      - {series: 'stream_som_consumer_lag{job="bad", source="views"}', values: '0+10x60'}
      - {series: 'stream_som_consumer_lag{job="good", source="views"}', values: '2x60'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomLagGrowing", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: no owner, as against a failover
    interval: 1m
    input_series:
      - {series: 'stream_som_map_owner{job="bad"}', values: '1x40 0x20'}
      - {series: 'stream_som_map_owner{job="good", instance="a"}', values: '1x46 0x14'}
      - {series: 'stream_som_map_owner{job="good", instance="b"}', values: '0x48 1x12'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomNoMapOwner", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: every instance is gone
    interval: 1m
    input_series:
      - {series: 'stream_som_build_info{job="bad"}', values: '1x30'}
      - {series: 'stream_som_map_owner{job="bad"}', values: '1x30'}
      - {series: 'stream_som_build_info{job="good"}', values: '1x60'}
      - {series: 'stream_som_map_owner{job="good"}', values: '1x60'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomNoMapOwner", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: a changed format, as against the usual junk
    interval: 1m
    input_series:
      - {series: 'stream_som_lines_total{job="bad"}', values: '0+100x60'}
      - {series: 'stream_som_lines_total{job="good"}', values: '0+100x60'}
      - {series: 'stream_som_skipped_lines_total{job="bad", reason="unreadable"}', values: '0x20 0+50x40'}
      - {series: 'stream_som_skipped_lines_total{job="good", reason="unreadable"}', values: '0+1x60'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomUnreadableLines", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: a new gap, as against an old one
    interval: 1m
    input_series:
      - {series: 'stream_som_input_gaps_total{job="bad"}', values: '0x45 1x15'}
      - {series: 'stream_som_input_gaps_total{job="good"}', values: '0 1x60'}
      - {series: 'process_start_time_seconds{job="good"}', values: '0x60'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomInputGap", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: a gap found before the first scrape
    interval: 1m
    input_series:
      - {series: 'stream_som_input_gaps_total{job="bad"}', values: '_x45 1x15'}
      - {series: 'process_start_time_seconds{job="bad"}', values: '_x45 2700x15'}
      - {series: 'stream_som_input_gaps_total{job="good"}', values: '_x45 0x15'}
      - {series: 'process_start_time_seconds{job="good"}', values: '_x45 2700x15'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomInputGap", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: unsaved work, as against an idle service
    interval: 1m
    input_series:
      - {series: 'stream_som_snapshot_timestamp_seconds{job="bad"}', values: '0x60'}
      - {series: 'stream_som_snapshot_timestamp_seconds{job="good"}', values: '0x60'}
      - {series: 'stream_som_unsaved_lines{job="bad"}', values: '0+9x60'}
      - {series: 'stream_som_unsaved_lines{job="good"}', values: '0x60'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomSnapshotStale", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: drift now, as against long ago
    interval: 1m
    input_series:
      - {series: 'stream_som_drift_alarms_total{job="bad"}', values: '0x45 1x15'}
      - {series: 'stream_som_drift_alarms_total{job="good"}', values: '0 1x60'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomDrift", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: a collapsed map
    interval: 1m
    input_series:
      - {series: 'stream_som_cells{job="bad"}', values: '100x60'}
      - {series: 'stream_som_cells{job="good"}', values: '100x60'}
      - {series: 'stream_som_unused_cells{job="bad"}', values: '95x60'}
      - {series: 'stream_som_unused_cells{job="good"}', values: '20x60'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomMapCollapsed", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: a file falls behind, as against a few lines' worth of bytes
    interval: 1m
    input_series:
      - {series: 'stream_som_consumer_lag{job="bad", source="file"}', values: '0+1000000x60'}
      - {series: 'stream_som_consumer_lag{job="good", source="file"}', values: '20000+1000x60'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomLagGrowing", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: a service that never started
    interval: 1m
    input_series:
      - {series: 'up{job="stream-som-bad"}', values: '0x60'}
      - {series: 'up{job="stream-som-good", instance="a"}', values: '0x60'}
      - {series: 'up{job="stream-som-good", instance="b"}', values: '1x60'}
      - {series: 'up{job="another"}', values: '0x60'}
      - {series: 'stream_som_build_info{job="stream-som-good"}', values: '1x60'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomDown", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="stream-som-bad"}', value: 1}]

  - name: a service that never had a target
    interval: 1m
    input_series:
      - {series: 'up{job="another"}', values: '1x60'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomDown", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{}', value: 1}]

  - name: no replica is ready, as against one that is loading
    interval: 1m
    input_series:
      - {series: 'stream_som_lookup_ready{job="bad"}', values: '1x30'}
      - {series: 'stream_som_lookup_ready{job="good", instance="a"}', values: '1x60'}
      - {series: 'stream_som_lookup_ready{job="good", instance="b"}', values: '0x60'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomNoLookupReady", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: a replica is cut off, as against a broker's restart
    interval: 1m
    input_series:
      - {series: 'stream_som_lookup_connected{job="bad"}', values: '1x40 0x20'}
      - {series: 'stream_som_lookup_connected{job="good"}', values: '1x48 0x2 1x10'}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="StreamSomLookupStale", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{job="bad"}', value: 1}]
