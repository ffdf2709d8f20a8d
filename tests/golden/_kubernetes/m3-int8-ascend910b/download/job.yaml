apiVersion: batch/v1
kind: Job
metadata:
  name: m3-int8-ascend910b-download-b07be27c
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-int8-ascend910b
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  completions: 1
  parallelism: 1
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        app.kubernetes.io/name: m3deploy-download
        app.kubernetes.io/instance: m3-int8-ascend910b
      annotations:
        m3deploy/settings-0: |
          {
            "busy_gauges": [
              "vllm:num_requests_running",
              "vllm:num_requests_waiting"
            ],
            "ca": "",
            "checkpoints": [
              {
                "endpoint": "https://modelscope.cn",
                "files": null,
                "folder": "/models/Eco-Tech--MiniMax-M3-w8a8-0626/unpinned",
                "hub": "modelscope",
                "include": [],
                "managed": true,
                "repo": "Eco-Tech/MiniMax-M3-w8a8-0626",
                "revision": "master",
                "role": "model",
                "source": null,
                "token": null,
                "total_bytes": 441000000000
              },
              {
                "endpoint": "https://modelscope.cn",
                "files": null,
                "folder": "/models/Inferact--MiniMax-M3-EAGLE3-GQA/unpinned",
                "hub": "modelscope",
                "include": [],
                "managed": true,
                "repo": "Inferact/MiniMax-M3-EAGLE3-GQA",
                "revision": "master",
                "role": "draft",
                "source": null,
                "token": null,
                "total_bytes": 6149993396
              }
            ],
            "drain_seconds": 600,
            "format": 1,
            "key_file": null,
            "port": 8000,
            "probe": {
              "answer_timeout_seconds": 300,
              "expect": "Paris",
              "request": {
                "chat_template_kwargs": {
                  "thinking_mode": "disabled"
                },
                "max_tokens": 2048,
                "messages": [
                  {
                    "content": "What is the capital of France? Answer in one short sentence.",
                    "role": "user"
                  }
                ],
                "model": "Eco-Tech/MiniMax-M3-w8a8-0626",
                "temperature": 0
              }
            }
          }
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      tolerations:
      - key: huawei.com/Ascend910
        operator: Exists
      securityContext:
        runAsUser: 0
      restartPolicy: Never
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                app.kubernetes.io/instance: m3-int8-ascend910b
              matchExpressions:
              - key: app.kubernetes.io/name
                operator: In
                values:
                - m3deploy
                - m3deploy-download
            topologyKey: kubernetes.io/hostname
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                app.kubernetes.io/name: m3deploy-download
                app.kubernetes.io/instance: m3-int8-ascend910b
            topologyKey: kubernetes.io/hostname
      containers:
      - name: download
        image: quay.io/ascend/vllm-ascend:v0.30.0
        command:
        - env
        - PYTHONPATH=/opt/m3deploy
        - python3
        - -m
        - m3pod
        - /etc/m3deploy/pod.json
        - download
        env: []
        resources:
          requests:
            cpu: "250m"
            memory: "512Mi"
          limits:
            cpu: "4"
            memory: "8Gi"
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - name: weights
          mountPath: /models
          readOnly: false
        - name: helper
          mountPath: /opt/m3deploy/m3pod
          readOnly: true
        - name: settings
          mountPath: /etc/m3deploy
          readOnly: true
      volumes:
      - name: weights
        persistentVolumeClaim:
          claimName: m3-int8-ascend910b-weights-c249e7d4
      - name: helper
        configMap:
          name: m3-int8-ascend910b-download
      - name: settings
        downwardAPI:
          items:
          - path: pod.json
            fieldRef:
              fieldPath: metadata.annotations['m3deploy/settings-0']
