# The cluster's entrance: it wants the token, and acknowledges spans only once they are in its queue on disk.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:GRPC_PORT:-4317}
        auth: {authenticator: bearertokenauth}
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:HTTP_PORT:-4318}
        auth: {authenticator: bearertokenauth}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 800

exporters:
  otlp_grpc:
    endpoint: ${env:JAEGER_ENDPOINT:-dns:///jaeger-collector:4317}
    balancer_name: round_robin
    tls: {insecure: true}
    # A request that times out is sent again while Jaeger is still writing it, which stores it twice.
    timeout: 120s
    retry_on_failure:
      initial_interval: 1s
      max_interval: 15s
      max_elapsed_time: 0s
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 8589934592
      num_consumers: 4

extensions:
  bearertokenauth:
    filename: ${env:TOKEN_FILE:-/etc/otlp/token}
  file_storage:
    directory: ${env:QUEUE_DIR:-/queue}
    fsync: true
  health_check:
    endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:HEALTH_PORT:-13133}

service:
  extensions: [bearertokenauth, file_storage, health_check]
  telemetry:
    metrics: {level: none}
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc]
