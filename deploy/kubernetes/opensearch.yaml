# One node, without its security plugin: only Jaeger may reach it. For a larger fleet, remove this file and point
# OPENSEARCH_URL and the network policy at a cluster of your own.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: opensearch
spec:
  replicas: 1
  serviceName: opensearch
  selector: {matchLabels: {app: opensearch}}
  template:
    metadata: {labels: {app: opensearch}}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: opensearch
          image: opensearchproject/opensearch:3.5.0
          env:
            - {name: discovery.type, value: single-node}
            # Memory mapping needs a kernel setting that an unprivileged pod cannot raise.
            - {name: node.store.allow_mmap, value: "false"}
            - {name: DISABLE_SECURITY_PLUGIN, value: "true"}
            - {name: DISABLE_INSTALL_DEMO_CONFIG, value: "true"}
            - {name: OPENSEARCH_JAVA_OPTS, value: -Xms2g -Xmx2g}
          ports: [{name: http, containerPort: 9200}]
          startupProbe: {tcpSocket: {port: 9200}, periodSeconds: 5, failureThreshold: 60}
          readinessProbe: {httpGet: {path: "/_cluster/health?local=true", port: 9200}}
          livenessProbe: {tcpSocket: {port: 9200}}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "4", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /usr/share/opensearch/data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 100Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: opensearch
spec:
  selector: {app: opensearch}
  ports: [{name: http, port: 9200}]
