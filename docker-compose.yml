# `docker compose up` runs the demo. FLOWSIEVE_MODE=live turns it off. See docs/deploy.md.

# Each mode is a project of its own, so the two share no volume, network or secret.
name: flowsieve-${FLOWSIEVE_MODE:-demo}

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 20m, max-file: "5"}

x-after-init: &after-init
  init: {condition: service_completed_successfully}

x-client: &client
  <<: *confined
  build: {context: ., target: cpu}
  init: true
  healthcheck: {disable: true}
  environment:
    FLOWSIEVE_SECRETS_DIR: /run/flowsieve
    # Docker may pass the host's proxy settings in, and a proxy cannot reach the service.
    no_proxy: flowsieve

services:
  # Generates the secrets once, and gives each service a volume with only those that it needs.
  init:
    <<: *confined
    build: {context: ., target: cpu}
    # New volumes belong to root. It has no capabilities and no network.
    user: "0:0"
    network_mode: none
    healthcheck: {disable: true}
    entrypoint: [python, /deploy/init.py, /secrets]
    environment:
      FLOWSIEVE_MODE: ${FLOWSIEVE_MODE:-demo}
      FLOWSIEVE_CONSOLE_URL: ${FLOWSIEVE_CONSOLE_URL:-http://localhost:${FLOWSIEVE_PORT:-8000}}
      FLOWSIEVE_WEBHOOK_URL: ${FLOWSIEVE_WEBHOOK_URL:-}
      FLOWSIEVE_WARNING_WEBHOOK_URL: ${FLOWSIEVE_WARNING_WEBHOOK_URL:-}
    volumes:
      - ./deploy:/deploy:ro,z
      - init-secrets:/secrets/init
      - flowsieve-secrets:/secrets/flowsieve
      - redis-secrets:/secrets/redis
      - prometheus-secrets:/secrets/prometheus
      - alertmanager-secrets:/secrets/alertmanager
      - grafana-secrets:/secrets/grafana
      - feed-secrets:/secrets/feed
      - analyst-secrets:/secrets/analyst

  flowsieve:
    <<: *confined
    build: {context: ., target: cpu}
    command: [serve]
    restart: unless-stopped
    # It takes up to 20 seconds to finish requests, and then saves incidents.
    stop_grace_period: 40s
    environment:
      FLOWSIEVE_SECRETS_DIR: /run/flowsieve
      FLOWSIEVE_LOG_FORMAT: json
      FLOWSIEVE_EVE: "-"
      FLOWSIEVE_FLOW_LOG_MB: ${FLOWSIEVE_FLOW_LOG_MB:-}
      FLOWSIEVE_FLOW_LOG_DAYS: ${FLOWSIEVE_FLOW_LOG_DAYS:-}
      FLOWSIEVE_HISTORY_MB: ${FLOWSIEVE_HISTORY_MB:-}
      FLOWSIEVE_HOME_NET: ${FLOWSIEVE_HOME_NET:-}
    ports: ["127.0.0.1:${FLOWSIEVE_PORT:-8000}:8000"]
    networks: [default, store]
    volumes:
      - flowsieve-secrets:/run/flowsieve:ro
      - flowsieve-data:/data
    depends_on:
      <<: *after-init
      redis: {condition: service_healthy}

  redis:
    <<: *confined
    image: redis:7.4.7-alpine
    user: redis
    command: [redis-server, /etc/redis/redis.conf]
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 --user probe --pass '' --no-auth-warning ping | grep -q PONG"]
      interval: 5s
      start_period: 2m
    networks: [store]
    volumes:
      - ./deploy/redis:/etc/redis:ro,z
      - redis-secrets:/run/flowsieve:ro
      - redis-data:/data
    depends_on: *after-init

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --storage.tsdb.retention.size=2GB
      - --web.external-url=http://localhost:${PROMETHEUS_PORT:-9090}
    restart: unless-stopped
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro,z
      - prometheus-secrets:/run/flowsieve:ro
      - prometheus-data:/prometheus
    depends_on: *after-init

  alertmanager:
    <<: *confined
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/run/flowsieve/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://localhost:${ALERTMANAGER_PORT:-9093}
    restart: unless-stopped
    ports: ["127.0.0.1:${ALERTMANAGER_PORT:-9093}:9093"]
    volumes:
      - alertmanager-secrets:/run/flowsieve:ro
      - alertmanager-data:/alertmanager
    depends_on: *after-init

  grafana:
    <<: *confined
    image: grafana/grafana:11.6.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/flowsieve/admin_password
      GF_SECURITY_SECRET_KEY__FILE: /run/flowsieve/secret_key
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/security.json
      # Nothing here calls home.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro,z
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro,z
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro,z
      - grafana-secrets:/run/flowsieve:ro
      - grafana-data:/var/lib/grafana
    depends_on: *after-init

  feed:
    <<: *client
    extends:
      file: deploy/compose/modes.yml
      service: ${FLOWSIEVE_MODE:-demo}
    command: [demo, --to, "http://flowsieve:8000"]
    restart: unless-stopped
    volumes: ["feed-secrets:/run/flowsieve:ro"]
    depends_on:
      flowsieve: {condition: service_healthy}

  # docker compose run --rm train [OPTIONS]: train on the flow log and verdicts, and install.
  train:
    <<: *client
    profiles: [train]
    build: {context: ., target: train}
    entrypoint: [retrain, "http://flowsieve:8000"]
    volumes: ["analyst-secrets:/run/flowsieve:ro"]

  # docker compose run --rm cli COMMAND: any flowsieve command, with the analyst's token.
  cli:
    <<: *client
    profiles: [cli]
    command: [--help]
    volumes: ["analyst-secrets:/run/flowsieve:ro"]

networks:
  store: {internal: true}

volumes:
  flowsieve-data:
  redis-data:
  prometheus-data:
  alertmanager-data:
  grafana-data:
  init-secrets:
  flowsieve-secrets:
  redis-secrets:
  prometheus-secrets:
  alertmanager-secrets:
  grafana-secrets:
  feed-secrets:
  analyst-secrets:
