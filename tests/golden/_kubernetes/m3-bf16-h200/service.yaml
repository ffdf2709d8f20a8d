apiVersion: v1
kind: Service
metadata:
  name: m3-bf16-h200-api
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-bf16-h200
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  selector:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-bf16-h200
    app.kubernetes.io/component: server
  ports:
  - name: http
    port: 8000
    targetPort: http
    appProtocol: http
