apiVersion: v1
kind: Namespace
metadata:
  name: otel-diag
  labels:
    pod-security.kubernetes.io/enforce: restricted
