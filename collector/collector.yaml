# OpenTelemetry Collector 0.144 or later, in its contrib distribution: OTLP in, Jaeger out, and metrics for Prometheus.
# For the core distribution, which cannot count spans, remove the lines from each "counts: begin" to its "counts: end".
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
  # counts: begin
  # A filter drops the spans for which its condition holds.
  filter/conversions:
    error_mode: ignore
    traces:
      span:
        - attributes["diag.conversion.model"] == nil
        - attributes["diag.excerpt.of"] != nil  # `otel-diag open` has copied this span.
  filter/failures:
    error_mode: ignore
    traces:
      span:
        # A failure has one origin. A crash or a timeout has one innermost span, with a kind and an outcome.
        - >-
          attributes["diag.error.origin"] != true and
          (attributes["diag.unfinished"] != true or attributes["diag.error.kind"] == nil or attributes["diag.outcome"] == nil)
        - attributes["diag.excerpt.of"] != nil

connectors:
  forward:
  spanmetrics/conversions:
    namespace: otel_diag.conversions
    dimensions: [{name: diag.outcome}]
    exclude_dimensions: &unwanted_labels [span.name, span.kind, status.code, collector.instance.id]
    resource_metrics_key_attributes: [service.name]  # Otherwise each run would have a counter of its own.
    histogram: {disable: true}
    metrics_flush_interval: 5s
  spanmetrics/failures:
    namespace: otel_diag.failures
    dimensions: [{name: diag.error.op, default: none}, {name: diag.error.kind}]
    exclude_dimensions: *unwanted_labels
    resource_metrics_key_attributes: [service.name]
    histogram: {disable: true}
    metrics_flush_interval: 5s
  # counts: end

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
  # counts: begin
  prometheus:
    endpoint: ${env:COLLECTOR_METRICS_HOST:-127.0.0.1}:${env:COLLECTOR_METRICS_PORT:-8889}
  # counts: end

service:
  telemetry:
    metrics:
      readers:  # The collector's own health.
        - pull:
            exporter:
              prometheus:
                host: ${env:COLLECTOR_METRICS_HOST:-127.0.0.1}
                port: ${env:COLLECTOR_HEALTH_PORT:-8888}
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters:
        - otlp_grpc
    # counts: begin
        - forward
    traces/conversions:
      receivers: [forward]
      processors: [filter/conversions]
      exporters: [spanmetrics/conversions]
    traces/failures:
      receivers: [forward]
      processors: [filter/failures]
      exporters: [spanmetrics/failures]
    metrics:
      receivers: [spanmetrics/conversions, spanmetrics/failures]
      exporters: [prometheus]
    # counts: end
