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
    argocd.argoproj.io/sync-options: Prune=false
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: "877Gi"
