apiVersion: batch/v1
kind: CronJob
metadata:
  name: index-cleaner
spec:
  schedule: "20 0 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        metadata: {labels: {app: index-cleaner}}
        spec:
          restartPolicy: OnFailure
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: index-cleaner
              image: jaegertracing/jaeger-es-index-cleaner:1.75.0
              args: ["$(KEEP_DAYS)", "$(OPENSEARCH_URL)"]
              envFrom: [{configMapRef: {name: settings}}]
              resources:
                requests: {cpu: 10m, memory: 32Mi}
                limits: {cpu: 200m, memory: 128Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
