global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

# Give each deployment a job of its own, and its look-up replicas another. Dashboards and alerts
# group by job, and the alert for a service that is down wants a name that starts with stream-som.
scrape_configs:
  - job_name: stream-som
    dns_sd_configs:
      - names: [stream-som]
        type: A
        port: 9108

  - job_name: stream-som-lookup
    dns_sd_configs:
      - names: [lookup]  # on Kubernetes, stream-som-lookup-metrics
        type: A
        port: 9108
