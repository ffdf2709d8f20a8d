apiVersion: batch/v1
kind: Job
metadata:
  name: m3-bf16-h200-download-7d3223b3
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-bf16-h200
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
        app.kubernetes.io/instance: m3-bf16-h200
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
                "endpoint": "https://huggingface.co",
                "files": null,
                "folder": "/models/MiniMaxAI--MiniMax-M3/f0e1c1e04d40177e4673a22097036854f536e9c0",
                "hub": "huggingface",
                "include": [],
                "managed": true,
                "repo": "MiniMaxAI/MiniMax-M3",
                "revision": "f0e1c1e04d40177e4673a22097036854f536e9c0",
                "role": "model",
                "source": null,
                "token": null,
                "total_bytes": 854176398808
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
                "model": "MiniMaxAI/MiniMax-M3",
                "temperature": 0
              }
            }
          }
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      tolerations:
      - key: nvidia.com/gpu
        operator: Exists
      securityContext:
        runAsUser: 0
      restartPolicy: Never
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                app.kubernetes.io/instance: m3-bf16-h200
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
                app.kubernetes.io/instance: m3-bf16-h200
            topologyKey: kubernetes.io/hostname
      containers:
      - name: download
        image: vllm/vllm-openai:v0.27.1@sha256:0a51ea5b4ae2dc5d81890e5173f54203d2a3ae0cfffe51b8fd2afd4391bfd967
        command:
        - env
        - PYTHONPATH=/opt/m3deploy
        - python3
        - -m
        - m3pod
        - /etc/m3deploy/pod.json
        - download
        env:
        - name: NVIDIA_VISIBLE_DEVICES
          value: void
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
          claimName: m3-bf16-h200-weights-781cd6d2
      - name: helper
        configMap:
          name: m3-bf16-h200-download
      - name: settings
        downwardAPI:
          items:
          - path: pod.json
            fieldRef:
              fieldPath: metadata.annotations['m3deploy/settings-0']
