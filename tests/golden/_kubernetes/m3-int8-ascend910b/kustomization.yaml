# Rendered by m3deploy: change the profile, or patch these files from an overlay.
# Inside the namespace, the endpoints are:
#   http://m3-int8-ascend910b-api:8000/v1 for "Eco-Tech/MiniMax-M3-w8a8-0626"
# It needs the Secret m3-int8-ascend910b, with the keys: api-key
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - configmaps.yaml
  - leaderworkerset.yaml
  - networkpolicy.yaml
  - persistentvolumeclaim.yaml
  - poddisruptionbudget.yaml
  - service.yaml
