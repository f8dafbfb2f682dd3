apiVersion: batch/v1
kind: Job
metadata:
  name: convert-resnet50
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: convert
          image: otel-diag-example:1  # Built from the Dockerfile beside this file.
          command: [otel-diag, run, --timeout, 30m, --, python, /examples/convert.py, "light:resnet50"]
          env:
            - {name: TOKEN, valueFrom: {secretKeyRef: {name: otlp-token, key: token}}}
            - {name: OTEL_EXPORTER_OTLP_HEADERS, value: "authorization=Bearer%20$(TOKEN)"}
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector.otel-diag:4318"}
            - {name: OTEL_DIAG_DIR, value: /tmp/journal}
            # The journal goes with the pod, so wait out a collector's restart.
            - {name: OTEL_DIAG_EXIT_TIMEOUT, value: 5m}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: scratch, mountPath: /tmp}]
      volumes: [{name: scratch, emptyDir: {sizeLimit: 2Gi}}]
