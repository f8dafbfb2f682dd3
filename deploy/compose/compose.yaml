# The collector in front of Jaeger, on this machine's loopback: docker compose up --wait
name: otel-diag

services:
  # Jaeger runs as UID 10001, and a new volume belongs to root.
  volume-owner:
    image: busybox:1.37.0-musl
    command: [chown, "10001:10001", /data]
    volumes: [traces:/data]
    network_mode: none

  jaeger:
    image: jaegertracing/jaeger:2.20.0
    command: [--config, /etc/jaeger.yaml]
    restart: unless-stopped
    depends_on:
      volume-owner: {condition: service_completed_successfully}
    environment:
      JAEGER_HOST: 0.0.0.0
      JAEGER_DATA: /data
      JAEGER_UI_CONFIG: /etc/jaeger-ui.json
      JAEGER_KEEP: ${JAEGER_KEEP:-720h}
    volumes:
      - ../../collector/jaeger.yaml:/etc/jaeger.yaml:ro,z
      - ../../collector/jaeger-ui.json:/etc/jaeger-ui.json:ro,z
      - traces:/data
    ports: ["127.0.0.1:${JAEGER_UI_PORT:-16686}:16686"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:16686/api/v3/services"]
      interval: 5s
      timeout: 3s
      retries: 24

  collector:
    # The official image, which holds nothing that could make a request, plus wget for the health check.
    build:
      dockerfile_inline: |
        FROM otel/opentelemetry-collector-contrib:0.165.0
        COPY --from=busybox:1.37.0-musl /bin/busybox /bin/wget
    command: [--config, /etc/collector.yaml]
    restart: unless-stopped
    depends_on:
      jaeger: {condition: service_healthy}
    environment:
      COLLECTOR_HOST: 0.0.0.0
      COLLECTOR_METRICS_HOST: 0.0.0.0
      COLLECTOR_MEMORY_MIB: ${COLLECTOR_MEMORY_MIB:-1024}
      JAEGER_ADDRESS: jaeger
    volumes: ["../../collector/collector.yaml:/etc/collector.yaml:ro,z"]
    ports:
      - "127.0.0.1:${COLLECTOR_GRPC_PORT:-4317}:4317"
      - "127.0.0.1:${COLLECTOR_HTTP_PORT:-4318}:4318"
      - "127.0.0.1:${COLLECTOR_HEALTH_PORT:-8888}:8888"
      - "127.0.0.1:${COLLECTOR_METRICS_PORT:-8889}:8889"
    healthcheck:
      test: [CMD, /bin/wget, -q, -O, /dev/null, "--header=Content-Type: application/json", "--post-data={}", "http://127.0.0.1:4318/v1/traces"]
      interval: 5s
      timeout: 3s
      retries: 24

volumes:
  traces:
