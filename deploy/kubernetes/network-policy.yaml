# Nothing gets in but what the policies below allow. The UI has no login, so it is reached by port forwarding alone.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-by-default
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: collector
spec:
  podSelector: {matchLabels: {app: collector}}
  ingress:
    - from: [{namespaceSelector: {}}]
      ports: [{port: 4317}, {port: 4318}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jaeger-collector
spec:
  podSelector: {matchLabels: {app: jaeger-collector}}
  ingress:
    - from: [{podSelector: {matchLabels: {app: collector}}}]
      ports: [{port: 4317}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: opensearch
spec:
  podSelector: {matchLabels: {app: opensearch}}
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: app, operator: In, values: [jaeger-collector, jaeger-query, index-cleaner]}]
      ports: [{port: 9200}]
