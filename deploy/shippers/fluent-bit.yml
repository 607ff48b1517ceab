# Sends nginx's log to Kafka. Fluent Bit does not make the folder of its `db`, so first:
#   mkdir -p /var/lib/fluent-bit
#   fluent-bit -c fluent-bit.yml
pipeline:
  inputs:
    - name: tail
      path: /var/log/nginx/access.log
      db: /var/lib/fluent-bit/access-log.db
      # By default, one line over 32 KB makes it stop reading the file.
      buffer_max_size: 512k
      skip_long_lines: "on"
  outputs:
    - name: kafka
      match: "*"
      brokers: localhost:9092
      topics: access-log
      # By default, it drops lines after one retry.
      retry_limit: no_limits
      rdkafka.compression.codec: lz4
      rdkafka.enable.idempotence: "true"
