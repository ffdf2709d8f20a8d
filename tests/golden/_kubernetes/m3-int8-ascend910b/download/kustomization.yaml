# Rendered by m3deploy: change the profile, or patch these files from an overlay.
# To fetch new weights while the old pods serve, run this here before you apply the folder above:
#   kubectl apply --server-side -k . && kubectl wait --for=condition=Complete --timeout=24h -f job.yaml
# Delete only job.yaml: the claims are the servers' own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - configmaps.yaml
  - job.yaml
  - persistentvolumeclaim.yaml
