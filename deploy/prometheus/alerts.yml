# Each alert has an entry in the runbook, in docs/operations.md.
groups:
  - name: stream-som
    rules:
      # A service that never started has no metric of its own, and may have no target either.
      - alert: StreamSomDown
        expr: |
          max by (job) (up{job=~"stream-som.*"}) == 0
          or on () absent(stream_som_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No instance answers, or none has ever started.
          runbook: docs/operations.md#down

      - alert: StreamSomStalled
        expr: |
          max by (job) (stream_som_loop_age_seconds) > 120
          or ((sum by (job) (stream_som_consumer_lag{source!="file"}) > 10
               or sum by (job) (stream_som_consumer_lag{source="file"}) > 0)
              and sum by (job) (increase(stream_som_commits_total[5m])) == 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A loop is stuck, or input waits and nothing is committed.
          runbook: docs/operations.md#stalled

      # Each source has its own unit: input messages, batches of views, or bytes of the file.
      - alert: StreamSomLagGrowing
        expr: |
          (sum by (job, source) (stream_som_consumer_lag{source="input"}) > 10000
           or sum by (job, source) (stream_som_consumer_lag{source="views"}) > 100
           or sum by (job, source) (stream_som_consumer_lag{source="file"}) > 10e6)
          and deriv(sum by (job, source) (stream_som_consumer_lag)[10m:1m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Input arrives faster than it is read.
          runbook: docs/operations.md#lag-growing

      # The second half fires when every instance is gone, and there is no gauge left to be zero.
      - alert: StreamSomNoMapOwner
        expr: |
          sum by (job) (stream_som_map_owner) == 0
          or (max by (job) (max_over_time(stream_som_build_info[1d]))
              unless sum by (job) (stream_som_map_owner))
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No instance holds the map, so no assignment is published.
          runbook: docs/operations.md#no-map-owner

      - alert: StreamSomUnreadableLines
        expr: |
          sum by (job) (rate(stream_som_skipped_lines_total{reason="unreadable"}[10m]))
          / sum by (job) (rate(stream_som_lines_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of lines are unreadable.
          runbook: docs/operations.md#unreadable-lines

      # A gap is often found at start, before the first scrape, where increase() would miss it.
      - alert: StreamSomInputGap
        expr: |
          sum by (job) (increase(stream_som_input_gaps_total[30m])) > 0
          or sum by (job) (stream_som_input_gaps_total > 0
                           and on (job, instance) time() - process_start_time_seconds < 1800)
        labels: {severity: critical}
        annotations:
          summary: Input was lost before it was read.
          runbook: docs/operations.md#input-gap

      - alert: StreamSomSnapshotStale
        expr: |
          time() - max by (job) (stream_som_snapshot_timestamp_seconds) > 1800
          and max by (job) (stream_som_unsaved_lines) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Lines have been counted, but no snapshot has been saved for half an hour.
          runbook: docs/operations.md#snapshot-stale

      - alert: StreamSomDrift
        expr: sum by (job) (increase(stream_som_drift_alarms_total[30m])) > 0
        labels: {severity: info}
        annotations:
          summary: Tastes have changed, and the map is adapting.
          runbook: docs/operations.md#drift

      - alert: StreamSomMapCollapsed
        expr: max by (job) (stream_som_unused_cells) / max by (job) (stream_som_cells) > 0.8
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Almost all views fall in a few cells.
          runbook: docs/operations.md#map-collapsed

      - alert: StreamSomNoLookupReady
        expr: |
          sum by (job) (stream_som_lookup_ready) == 0
          or (max by (job) (max_over_time(stream_som_lookup_ready[1d]))
              unless sum by (job) (stream_som_lookup_ready))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No look-up replica is ready, so every visitor is served as general.
          runbook: docs/operations.md#no-lookup-ready

      - alert: StreamSomLookupStale
        expr: min by (job) (stream_som_lookup_connected) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A look-up replica cannot read Kafka, and answers from what it last read.
          runbook: docs/operations.md#lookup-stale
