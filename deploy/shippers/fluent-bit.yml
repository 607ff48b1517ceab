pipeline:
  inputs:
    - name: tail
      path: /var/log/nginx/access.log
      db: /var/lib/fluent-bit/access-log.db
  outputs:
    - name: kafka
      match: "*"
      brokers: localhost:9092
      topics: access-log
      rdkafka.compression.codec: lz4
      rdkafka.enable.idempotence: "true"
