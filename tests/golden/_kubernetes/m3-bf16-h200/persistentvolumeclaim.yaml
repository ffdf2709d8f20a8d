# Rendered by m3deploy: change the profile, or patch this file from an overlay.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: m3-bf16-h200-weights-781cd6d2
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-bf16-h200
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: "877Gi"
