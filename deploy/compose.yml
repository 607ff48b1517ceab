# A demonstration, published on loopback only:
#   export STREAM_SOM_SECRET=$(openssl rand -hex 32) GRAFANA_PASSWORD=...
#   export STREAM_SOM_LOOKUP_TOKEN=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yml up --build
name: stream-som

x-stream-som: &stream-som
  build: {context: .., dockerfile: deploy/Dockerfile}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    kafka: {condition: service_healthy}

services:
  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server localhost:19092 --list
      interval: 10s
      retries: 12

  stream-som:
    <<: *stream-som
    command: >-
      serve --bootstrap-servers kafka:19092 --input-topic access-log --output-topic assignments
      --set goals.purchase=/checkout/thanks
    environment:
      STREAM_SOM_SECRET: ${STREAM_SOM_SECRET:?set it, for example from openssl rand -hex 32}
    volumes: ["scratch:/tmp"]
    ports: ["127.0.0.1:9108:9108"]
    stop_grace_period: 1m
    restart: unless-stopped

  lookup:
    <<: *stream-som
    command: >-
      lookup --bootstrap-servers kafka:19092 --output-topic assignments
      --host 0.0.0.0 --port 9109 --metrics-port 9108
    environment:
      STREAM_SOM_SECRET: ${STREAM_SOM_SECRET:?set it, for example from openssl rand -hex 32}
      STREAM_SOM_LOOKUP_TOKEN: ${STREAM_SOM_LOOKUP_TOKEN:-}
    volumes: ["scratch:/tmp"]
    ports: ["127.0.0.1:9109:9109"]
    restart: unless-stopped

  feeder:
    <<: *stream-som
    # It sends the log once. `docker compose down --volumes` clears this mark and Kafka together.
    entrypoint: [sh, -c, 'mkdir /tmp/log-sent 2> /dev/null || exit 0; exec stream-som "$$@"', sh]
    healthcheck: {disable: true}  # the image's check asks a port that only the services have
    command: feed /logs --bootstrap-servers kafka:19092 --topic access-log --speed 50
    volumes: ["scratch:/tmp", "../replay_logs:/logs:ro"]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["./prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the user admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/stream-som/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  kafka:
  scratch:
