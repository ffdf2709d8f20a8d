apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: m3-bf16-h200
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-bf16-h200
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: m3deploy
      app.kubernetes.io/instance: m3-bf16-h200
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: m3deploy
          app.kubernetes.io/instance: m3-bf16-h200
  - ports:
    - port: 8000
      protocol: TCP
