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
    retry_on_failure:
      initial_interval: 200ms
      max_interval: 5s
      max_elapsed_time: 0s
    # Batching in the queue, not in a processor: a full queue then refuses a request instead of dropping spans that it
    # has acknowledged, and batches are bounded in bytes, below gRPC's 4 MiB.
    sending_queue:
      sizer: bytes
      queue_size: 134217728
      num_consumers: 2
      batch:
        sizer: bytes
        flush_timeout: 100ms
        min_size: 1048576
        max_size: 4000000

service:
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc]
