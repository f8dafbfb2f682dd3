# Jaeger 2.12 or later on Badger storage. Its OTLP ports leave 4317 and 4318 to the collector.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:JAEGER_HOST:-127.0.0.1}:${env:JAEGER_GRPC_PORT:-14317}
      http:
        endpoint: ${env:JAEGER_HOST:-127.0.0.1}:${env:JAEGER_HTTP_PORT:-14318}

# No batching and no queue: a request is answered only once its spans are stored.
exporters:
  jaeger_storage_exporter:
    trace_storage: badger

extensions:
  jaeger_storage:
    backends:
      badger:
        badger:
          ephemeral: false
          directories:
            keys: ${env:JAEGER_DATA:-./jaeger-data}/keys
            values: ${env:JAEGER_DATA:-./jaeger-data}/values
          ttl:
            spans: ${env:JAEGER_KEEP:-720h}
  jaeger_query:
    storage:
      traces: badger
    enable_tracing: false
    ui:
      config_file: ${env:JAEGER_UI_CONFIG:-}  # The path of jaeger-ui.json.
      assets_path: ${env:JAEGER_UI_ASSETS:-}
    http:
      endpoint: ${env:JAEGER_HOST:-127.0.0.1}:${env:JAEGER_UI_PORT:-16686}
    grpc:
      endpoint: ${env:JAEGER_HOST:-127.0.0.1}:${env:JAEGER_QUERY_PORT:-16685}

service:
  extensions: [jaeger_storage, jaeger_query]
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
