apiVersion: apps/v1
kind: Deployment
metadata:
  name: jaeger-collector
spec:
  replicas: 2
  selector: {matchLabels: {app: jaeger-collector}}
  template:
    metadata: {labels: {app: jaeger-collector}}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: jaeger-collector}}
      initContainers:
        # Each event and each attribute is a nested object, and OpenSearch refuses a span with over 10,000 of them
        # after Jaeger has acknowledged it. This template raises the limit above that of any span that we export.
        - name: span-limits
          image: busybox:1.37.0-musl
          command:
            - wget
            - -O-
            - "--header=Content-Type: application/json"
            - --post-file=/config/span-limits.json
            - $(OPENSEARCH_URL)/_template/otel-diag-span-limits
          envFrom: [{configMapRef: {name: settings}}]
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {cpu: 100m, memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: config, mountPath: /config}]
      containers:
        - name: jaeger
          image: jaegertracing/jaeger:2.20.0
          args: [--config, /config/jaeger-collector.yaml]
          envFrom: [{configMapRef: {name: settings}}]
          ports: [{name: otlp-grpc, containerPort: 4317}]
          readinessProbe: {httpGet: {path: /status, port: 13133}, periodSeconds: 5}
          livenessProbe: {httpGet: {path: /status, port: 13133}, initialDelaySeconds: 30}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: config}}]
---
apiVersion: v1
kind: Service
metadata:
  name: jaeger-collector
spec:
  clusterIP: None  # Headless, so that the collectors spread their requests over every replica.
  selector: {app: jaeger-collector}
  ports: [{name: otlp-grpc, port: 4317}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jaeger-query
spec:
  replicas: 2
  selector: {matchLabels: {app: jaeger-query}}
  template:
    metadata: {labels: {app: jaeger-query}}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: jaeger-query}}
      containers:
        - name: jaeger
          image: jaegertracing/jaeger:2.20.0
          args: [--config, /config/jaeger-query.yaml]
          envFrom: [{configMapRef: {name: settings}}]
          ports: [{name: ui, containerPort: 16686}]
          readinessProbe: {httpGet: {path: /status, port: 13133}, periodSeconds: 5}
          livenessProbe: {httpGet: {path: /status, port: 13133}, initialDelaySeconds: 30}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: config}}]
---
apiVersion: v1
kind: Service
metadata:
  name: jaeger-query
spec:
  selector: {app: jaeger-query}
  ports: [{name: ui, port: 16686}]
