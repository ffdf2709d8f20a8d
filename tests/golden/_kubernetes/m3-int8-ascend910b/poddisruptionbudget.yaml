apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: m3-int8-ascend910b
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-int8-ascend910b
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: m3deploy
      app.kubernetes.io/instance: m3-int8-ascend910b
