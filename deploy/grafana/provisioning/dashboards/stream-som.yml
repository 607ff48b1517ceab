apiVersion: 1
providers:
  - name: stream-som
    type: file
    options:
      path: /etc/stream-som/dashboards
