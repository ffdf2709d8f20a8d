apiVersion: v1
kind: ConfigMap
metadata:
  name: m3-bf16-h200-helper
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-bf16-h200
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
data:
  __main__.py: (a copy)
  answers.py: (a copy)
  authorities.py: (a copy)
  hub_client.py: (a copy)
  listing.py: (a copy)
  metrics.py: (a copy)
