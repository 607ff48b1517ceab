filebeat.inputs:
  - type: filestream
    id: access-log
    paths: [/var/log/nginx/access.log]

output.kafka:
  hosts: ["localhost:9092"]
  topic: access-log
  required_acks: -1
  compression: lz4
  # The bare line is smaller. Filebeat's JSON envelope is read too.
  codec.format:
    string: "%{[message]}"
