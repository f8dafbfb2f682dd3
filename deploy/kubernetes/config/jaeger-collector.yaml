receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:GRPC_PORT:-4317}

exporters:
  jaeger_storage_exporter:
    trace_storage: opensearch

extensions:
  jaeger_storage:
    backends:
      opensearch:
        opensearch:
          server_urls: ["${env:OPENSEARCH_URL:-http://opensearch:9200}"]
          # Jaeger acknowledges spans that are still in this buffer, and a kill loses them. With 1 it writes each at once.
          # docs/how-to/deployment.md has the price of that.
          bulk_processing:
            max_bytes: ${env:BULK_BYTES:-1}
            flush_interval: 200ms
            workers: 8
          indices:
            spans:
              shards: ${env:INDEX_SHARDS:-1}
              replicas: ${env:INDEX_REPLICAS:-0}
            services:
              shards: 1
              replicas: ${env:INDEX_REPLICAS:-0}
  healthcheckv2:
    use_v2: true
    http:
      endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:HEALTH_PORT:-13133}

service:
  extensions: [jaeger_storage, healthcheckv2]
  telemetry:
    metrics: {level: none}
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
