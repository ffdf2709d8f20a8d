# Rendered by m3deploy: change the profile, or patch this file from an overlay.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: m3-int8-ascend910b-weights-c249e7d4
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-int8-ascend910b
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  accessModes:
  - ReadWriteMany
  resources:
    requests:
      storage: "460Gi"
