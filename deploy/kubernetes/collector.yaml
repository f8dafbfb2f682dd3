apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: collector
spec:
  replicas: 2
  serviceName: collector
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: collector}}
  template:
    metadata: {labels: {app: collector}}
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
          labelSelector: {matchLabels: {app: collector}}
      containers:
        - name: collector
          image: otel/opentelemetry-collector-contrib:0.165.0
          args: [--config, /config/collector.yaml]
          envFrom: [{configMapRef: {name: settings}}]
          ports:
            - {name: otlp-grpc, containerPort: 4317}
            - {name: otlp-http, containerPort: 4318}
          readinessProbe: {httpGet: {path: /, port: 13133}, periodSeconds: 5}
          livenessProbe: {httpGet: {path: /, port: 13133}, initialDelaySeconds: 30}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: token, mountPath: /etc/otlp}
            - {name: queue, mountPath: /queue}
      volumes:
        - {name: config, configMap: {name: config}}
        - {name: token, secret: {secretName: otlp-token}}
  volumeClaimTemplates:
    - metadata: {name: queue}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: collector
spec:
  selector: {app: collector}
  ports:
    - {name: otlp-grpc, port: 4317}
    - {name: otlp-http, port: 4318}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: collector
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: collector}}
