global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

# Give each deployment a job of its own. Dashboards and alerts group by it.
scrape_configs:
  - job_name: stream-som
    dns_sd_configs:
      - names: [stream-som]
        type: A
        port: 9108
