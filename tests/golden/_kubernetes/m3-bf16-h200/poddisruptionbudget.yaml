apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: m3-bf16-h200
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-bf16-h200
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: m3deploy
      app.kubernetes.io/instance: m3-bf16-h200
