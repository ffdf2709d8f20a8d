# Rendered by m3deploy: change the profile, or patch these files from an overlay.
# Inside the namespace, the endpoints are:
#   http://m3-bf16-h200-api:8000/v1 for "MiniMaxAI/MiniMax-M3"
# It needs the Secret m3-bf16-h200, with the keys: api-key
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - configmaps.yaml
  - deployment.yaml
  - networkpolicy.yaml
  - persistentvolumeclaim.yaml
  - poddisruptionbudget.yaml
  - service.yaml
