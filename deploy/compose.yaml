# A whole stack on one machine: docker compose -f deploy/compose.yaml up --build
# Kafka is on localhost:9092, Prometheus on localhost:9090 and Grafana on localhost:3000.

x-replica: &replica
  build: { context: .., dockerfile: deploy/Dockerfile }
  environment:
    NBSTREAM_KAFKA__BOOTSTRAP_SERVERS: kafka:19092
  depends_on: [kafka]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: OUTSIDE://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: OUTSIDE://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped

  replica-1:
    <<: *replica
    volumes: ["model-1:/var/lib/nbstream"]

  replica-2:
    <<: *replica
    volumes: ["model-2:/var/lib/nbstream"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment: # anyone who reaches the port may look, and nobody may log in
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/nbstream.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/nbstream.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/nbstream.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/nbstream.json:ro
    restart: unless-stopped

volumes: { kafka: {}, model-1: {}, model-2: {}, prometheus: {} }
