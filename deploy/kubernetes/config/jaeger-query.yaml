receivers:
  nop:

exporters:
  nop:

extensions:
  jaeger_storage:
    backends:
      opensearch:
        opensearch:
          server_urls: ["${env:OPENSEARCH_URL:-http://opensearch:9200}"]
          create_mappings: false
          # Jaeger looks back only this far for a trace's id: keep it as long as the indices.
          max_span_age: ${env:KEEP_HOURS:-336}h
  jaeger_query:
    storage:
      traces: opensearch
    enable_tracing: false
    ui:
      config_file: ${env:UI_CONFIG:-}
    http:
      endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:UI_PORT:-16686}
    grpc:
      endpoint: 127.0.0.1:${env:GRPC_PORT:-16685}
  healthcheckv2:
    use_v2: true
    http:
      endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:HEALTH_PORT:-13133}

service:
  extensions: [jaeger_storage, jaeger_query, healthcheckv2]
  telemetry:
    metrics: {level: none}
  pipelines:
    traces:
      receivers: [nop]
      exporters: [nop]
