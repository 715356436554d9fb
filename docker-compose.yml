# docker compose --profile demo --profile monitoring up. docs/operations.md has the rest.
name: ringfence

x-ringfence: &ringfence
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  env_file:
    - { path: .env, required: false }
  environment: &settings
    RINGFENCE_BOOTSTRAP_SERVERS: kafka:19092
    RINGFENCE_DATABASE_URL: postgresql://ringfence:${POSTGRES_PASSWORD:-ringfence}@postgres/ringfence
  volumes:
    - models:/models
  depends_on:
    kafka:
      condition: service_healthy

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list
      interval: 10s
      timeout: 30s
      retries: 12

  # It creates the topics. It publishes no port, so that `--scale worker=4` works.
  worker: &worker
    <<: *ringfence
    command: worker
    # A batch in hand may take a whole delivery timeout to finish.
    stop_grace_period: 75s
    healthcheck: &live
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:9464/livez")
      start_period: 60s

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        TORCH_BACKEND: cu130
    environment:
      <<: *settings
      RINGFENCE_DEVICE: cuda
    networks:
      default:
        # Prometheus finds workers by this name.
        aliases: [worker]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }

  # It trains as soon as there is traffic, and from then on each night.
  trainer:
    <<: *ringfence
    command: train
    environment:
      <<: *settings
      RINGFENCE_TRAIN_AT: "03:00"

  postgres:
    image: postgres:17.6
    restart: unless-stopped
    # It publishes no port, so only the other services can reach it.
    environment:
      POSTGRES_USER: ringfence
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-ringfence}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username ringfence
      interval: 5s
      retries: 12

  # `docker compose logs console` shows the link to open.
  console:
    <<: *ringfence
    command: console
    ports:
      - 127.0.0.1:8464:8464
    environment:
      <<: *settings
      RINGFENCE_CONSOLE_HOST: 0.0.0.0
    healthcheck: *live
    depends_on:
      kafka:
        condition: service_healthy
      postgres:
        condition: service_healthy

  traffic:
    <<: *ringfence
    profiles: [demo]
    command: demo --traffic-only

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/monitoring:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    restart: unless-stopped
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/ringfence.json
    volumes:
      - ./deploy/monitoring/dashboard.json:/dashboards/ringfence.json:ro
      - ./deploy/monitoring/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/ringfence.yml:ro
      - ./deploy/monitoring/grafana/datasources.yml:/etc/grafana/provisioning/datasources/ringfence.yml:ro

volumes:
  kafka:
  models:
  postgres:
  prometheus:
