# docker compose -f deploy/docker-compose.yml up --build
# UPSTREAM=URL names your engine; without it, a simulated engine gets sample traffic.
# Nothing here authenticates, so ports are published on loopback only.
name: tracecar

x-simulated: &simulated
  extends: {file: compose/simulated.yml, service: "run${UPSTREAM:+-never}"}

services:
  tracecar:
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment:
      TRACECAR_UPSTREAM: ${UPSTREAM:-http://simulated-engine:8000}
      TRACECAR_OTLP_ENDPOINT: http://tempo:4318
      # A published port reaches the container from the bridge, not from loopback.
      TRACECAR_ADMIN_OPEN: "true"
      # An engine can export its own spans straight here, and names this service to do so.
      TRACECAR_JOIN_ENGINE_SPANS: "true"
      TRACECAR_OTLP_GRPC_LISTEN: 0.0.0.0:4317
      TRACECAR_ADMIN_HOSTS: tracecar
      TRACECAR_DATA_DIR: /var/lib/tracecar
      # The default, a container's host name, changes whenever it is made anew.
      TRACECAR_INSTANCE_NAME: ${TRACECAR_INSTANCE_NAME:-tracecar}
      TRACECAR_SLO:
      TRACECAR_REQUEST_USAGE:
      TRACECAR_ENGINE_SLOTS:
    ports: ["127.0.0.1:8710:8710", "127.0.0.1:8711:8711"]
    volumes: ["tracecar-data:/var/lib/tracecar"]
    extra_hosts: ["host.docker.internal:host-gateway"]
    depends_on: [tempo]
    # Above --drain-timeout plus --flush-timeout.
    stop_grace_period: 35s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  simulated-engine:
    <<: *simulated
    command: [--listen, "0.0.0.0:8000", --otlp-grpc-endpoint, "http://tracecar:4317"]

  sample-traffic:
    <<: *simulated
    command: [traffic, --target, "http://tracecar:8710"]
    depends_on: [tracecar, simulated-engine]

  tempo:
    image: grafana/tempo:3.0.3
    command: [-target=all, -config.file=/etc/tempo/tempo.yaml]
    volumes: ["./compose/tempo.yaml:/etc/tempo/tempo.yaml:ro"]
    # For the spans of your own callers and routers.
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]

  prometheus:
    image: prom/prometheus:v3.13.1
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
    volumes: ["./prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:13.1.3
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      # Otherwise a Viewer is denied Explore, which is where traces open. Nothing can be saved.
      GF_USERS_VIEWERS_CAN_EDIT: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tracecar.json
    volumes:
      - ./grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/providers:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  tracecar-data:
