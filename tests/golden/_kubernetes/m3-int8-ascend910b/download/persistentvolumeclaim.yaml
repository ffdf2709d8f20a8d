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
    argocd.argoproj.io/sync-options: Prune=false
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  accessModes:
  - ReadWriteMany
  resources:
    requests:
      storage: "460Gi"
