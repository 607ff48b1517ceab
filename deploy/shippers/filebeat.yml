# Sends nginx's log to Kafka: filebeat -c filebeat.yml
filebeat.inputs:
  - type: filestream
    id: access-log
    paths: [/var/log/nginx/access.log]

output.kafka:
  hosts: ["localhost:9092"]
  topic: access-log
  # Kafka 4 refuses the older protocol that Filebeat 8 asks for by default.
  version: "2.1.0"
  required_acks: -1
  compression: lz4
  # The bare line is smaller. Filebeat's JSON envelope is read too.
  codec.format:
    string: "%{[message]}"
