apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: m3-int8-ascend910b
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-int8-ascend910b
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: m3deploy
      app.kubernetes.io/instance: m3-int8-ascend910b
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: m3deploy
          app.kubernetes.io/instance: m3-int8-ascend910b
  - ports:
    - port: 8000
      protocol: TCP
