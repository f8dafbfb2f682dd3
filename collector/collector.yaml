# OpenTelemetry Collector 0.144 or later: OTLP in, Jaeger out.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:${env:COLLECTOR_GRPC_PORT:-4317}
      http:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:${env:COLLECTOR_HTTP_PORT:-4318}

processors:
  # Over the limit it answers "retry later", and otel_diag keeps the spans on disk meanwhile.
  memory_limiter:
    check_interval: 1s
    limit_mib: ${env:COLLECTOR_MEMORY_MIB:-1024}

exporters:
  otlp_grpc:
    endpoint: ${env:JAEGER_ADDRESS:-127.0.0.1}:${env:JAEGER_GRPC_PORT:-14317}
    tls:
      insecure: true
    timeout: 30s
    # No queue and no retries: a request is answered only once Jaeger has stored its spans. So a failure goes back to
    # the sender, which keeps them on disk and can find a span that Jaeger will never take. Here, one such span would
    # hold up all the others for ever.
    retry_on_failure:
      enabled: false
    sending_queue:
      enabled: false

service:
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc]
