apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: otel-diag
resources:
  - namespace.yaml
  - collector.yaml
  - jaeger.yaml
  - opensearch.yaml
  - retention.yaml
  - network-policy.yaml
configMapGenerator:
  - name: config
    files:
      - config/collector.yaml
      - config/jaeger-collector.yaml
      - config/jaeger-query.yaml
      - config/jaeger-ui.json
      - config/span-limits.json
  - name: settings
    literals:
      - LISTEN_HOST=0.0.0.0
      - OPENSEARCH_URL=http://opensearch:9200
      - KEEP_DAYS=14
      - KEEP_HOURS=336
      - BULK_BYTES=1
      - UI_CONFIG=/config/jaeger-ui.json
      - INDEX_SHARDS=1
      - INDEX_REPLICAS=0
