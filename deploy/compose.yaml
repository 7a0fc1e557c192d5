# CONSOLE_TOKEN=... docker compose --file deploy/compose.yaml up --build, then open http://localhost:9480
name: stream-detector

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  logging:
    driver: local # It rotates.

x-detector: &detector
  <<: *confined
  build:
    context: ..
    dockerfile: deploy/image/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  stop_grace_period: 20s # For the last snapshots.
  depends_on:
    kafka: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/readyz')"]
    start_period: 2m

x-pipeline: &pipeline
  <<: *detector
  volumes: [history:/var/lib/stream-detector]

# Without a token, a console answers only inside its container.
x-operators: &operators
  XDG_DATA_HOME: /var/lib/stream-detector
  STREAM_DETECTOR_CONSOLE_HOST: ${CONSOLE_TOKEN:+0.0.0.0}
  STREAM_DETECTOR_CONSOLE_PORT: 9480
  STREAM_DETECTOR_CONSOLE_TOKEN: ${CONSOLE_TOKEN:-}
  STREAM_DETECTOR_NOTIFY: ${STREAM_DETECTOR_NOTIFY:-}

x-once: &once
  <<: *detector
  restart: on-failure
  healthcheck: {disable: true}

x-sensors: &sensors
  STREAM_DETECTOR_BOOTSTRAP_SERVERS: &kafka kafka:19092
  STREAM_DETECTOR_PIPELINE: sensors
  STREAM_DETECTOR_RETENTION_DAYS: 1

x-flows: &flows
  STREAM_DETECTOR_BOOTSTRAP_SERVERS: *kafka
  STREAM_DETECTOR_PIPELINE: flows
  STREAM_DETECTOR_RETENTION_DAYS: 0.05

x-noaa: &noaa
  STREAM_DETECTOR_BOOTSTRAP_SERVERS: *kafka
  STREAM_DETECTOR_PIPELINE: noaa
  STREAM_DETECTOR_CONTACT: ${NOAA_CONTACT:-}

services:
  kafka:
    <<: *confined
    image: apache/kafka:4.4.0
    ports: [127.0.0.1:9092:9092]
    volumes: [kafka:/var/lib/kafka/data]
    stop_grace_period: 30s
    environment:
      CLUSTER_ID: c3RyZWFtLWRldGVjdG9yMQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://127.0.0.1:19093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_SEGMENT_BYTES: 67108864 # Retention frees whole segments.
      KAFKA_OFFSETS_RETENTION_MINUTES: 5256000 # A stopped stack may rest for months.
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/19092"] # Kafka listens only once it can serve.
      interval: 5s
      start_period: 2m

  # Workers and producers take their names from the host's, which must therefore outlast the container.
  sensors:
    <<: *pipeline
    hostname: sensors
    command: [up]
    ports: [127.0.0.1:9480:9480]
    environment:
      <<: [*sensors, *operators]
      STREAM_DETECTOR_CONSOLE_URL: http://localhost:9480

  # A month at full speed, so that the stations are past their warm-up at once. The feed carries on from there.
  sensor-history:
    <<: *once
    command: [produce, simulate:sensors:8640]
    environment: *sensors

  sensor-feed:
    <<: *detector
    hostname: sensor-feed
    command: [produce, simulate:sensors, --rate=3]
    environment: *sensors
    depends_on:
      sensor-history: {condition: service_completed_successfully}

  flows:
    <<: *pipeline
    hostname: flows
    command: [up, --population=6, --generations=2] # A short search: simulated attacks are easy.
    ports: [127.0.0.1:9481:9480]
    environment:
      <<: [*flows, *operators]
      STREAM_DETECTOR_CONSOLE_URL: http://localhost:9481

  # Labelled traffic with every kind of attack, for the first model.
  flow-lessons:
    <<: *once
    command: [produce, --labelled, simulate:flows:20000]
    environment: *flows

  flow-feed:
    <<: *detector
    hostname: flow-feed
    command: [produce, simulate:flows, --rate=200]
    environment: *flows
    depends_on:
      flow-lessons: {condition: service_completed_successfully}

  noaa:
    <<: *pipeline
    profiles: [noaa]
    hostname: noaa
    command: [up]
    ports: [127.0.0.1:9482:9480]
    environment:
      <<: [*noaa, *operators]
      STREAM_DETECTOR_CONSOLE_URL: http://localhost:9482

  noaa-feed:
    <<: *detector
    profiles: [noaa]
    hostname: noaa-feed
    command: produce ${NOAA_SOURCES:-ndbc:41002,44013,46042 metar:KJFK,KORD,KSEA}
    environment: *noaa

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.13.5
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://localhost:9090 # For the links in alerts.
    read_only: true
    ports: [127.0.0.1:9090:9090]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *confined
    image: prom/alertmanager:v0.34.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:9093
      - --cluster.listen-address= # It has no peers.
    read_only: true
    ports: [127.0.0.1:9093:9093]
    volumes:
      - ./prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *confined
    image: grafana/grafana:13.3.2
    ports: [127.0.0.1:3000:3000]
    volumes:
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/sensors.json
      # There is no account, and so no password. Whoever reaches the port may look, and change nothing.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      # Or it would replace its Prometheus plugin at start-up, and lose it if that fails.
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"

volumes:
  alertmanager:
  history:
  kafka:
  prometheus:
