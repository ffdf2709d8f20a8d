apiVersion: apps/v1
kind: Deployment
metadata:
  name: m3-bf16-h200
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-bf16-h200
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  replicas: 1
  revisionHistoryLimit: 5
  progressDeadlineSeconds: 23123
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: m3deploy
      app.kubernetes.io/instance: m3-bf16-h200
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: m3deploy
        app.kubernetes.io/instance: m3-bf16-h200
        app.kubernetes.io/component: server
        m3deploy/service: m3-bf16-h200-api-minimaxai-minimax-m3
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
        m3deploy/files-0: (a copy)
    spec:
      terminationGracePeriodSeconds: 640
      shareProcessNamespace: true
      enableServiceLinks: false
      automountServiceAccountToken: false
      tolerations:
      - key: nvidia.com/gpu
        operator: Exists
      securityContext:
        runAsUser: 0
      initContainers:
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
            memory: "32Gi"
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
      containers:
      - name: engine
        image: vllm/vllm-openai:v0.27.1@sha256:0a51ea5b4ae2dc5d81890e5173f54203d2a3ae0cfffe51b8fd2afd4391bfd967
        command:
        - python3
        args:
        - -I
        - /var/lib/m3deploy/deployments/m3-bf16-h200/servers/engine-0/vllm_access.py
        - RequireKey,RefuseMediaOptions
        - vllm
        - serve
        - /models/MiniMaxAI--MiniMax-M3/f0e1c1e04d40177e4673a22097036854f536e9c0
        - --allowed-media-domains
        - none.invalid
        - --allowed-origins
        - '[]'
        - --block-size
        - "128"
        - --enable-auto-tool-choice
        - --gpu-memory-utilization
        - "0.92"
        - --host
        - 0.0.0.0
        - --limit-mm-per-prompt
        - '{"video":{"num_frames":64}}'
        - --max-model-len
        - "131072"
        - --media-io-kwargs
        - '{"video":{"fps":1,"num_frames":64,"video_backend":"opencv"}}'
        - --port
        - "8000"
        - --reasoning-parser
        - minimax_m3
        - --served-model-name
        - MiniMaxAI/MiniMax-M3
        - --shutdown-timeout
        - "25"
        - --tensor-parallel-size
        - "8"
        - --tool-call-parser
        - minimax_m3
        env:
        - name: GLOO_SOCKET_IFNAME
          value: lo
        - name: HF_HUB_DISABLE_TELEMETRY
          value: "1"
        - name: HF_HUB_OFFLINE
          value: "1"
        - name: NCCL_SOCKET_IFNAME
          value: lo
        - name: NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME
          value: lo
        - name: TORCHINDUCTOR_CACHE_DIR
          value: /root/.cache/inductor
        - name: TRITON_CACHE_DIR
          value: /root/.cache/triton
        - name: VLLM_ENGINE_READY_TIMEOUT_S
          value: "3600"
        - name: VLLM_HOST_IP
          value: 127.0.0.1
        - name: VLLM_MEDIA_URL_ALLOW_REDIRECTS
          value: "0"
        - name: VLLM_NO_USAGE_STATS
          value: "1"
        - name: VLLM_API_KEY
          valueFrom:
            secretKeyRef:
              name: m3-bf16-h200
              key: api-key
        - name: M3_ENGINE_KEY
          valueFrom:
            secretKeyRef:
              name: m3-bf16-h200
              key: api-key
        resources:
          requests:
            memory: "32Gi"
            nvidia.com/gpu: "8"
          limits:
            nvidia.com/gpu: "8"
        securityContext:
          capabilities:
            add:
            - IPC_LOCK
            - SYS_NICE
        ports:
        - name: http
          containerPort: 8000
        startupProbe:
          exec:
            command:
            - env
            - PYTHONPATH=/opt/m3deploy
            - python3
            - -m
            - m3pod
            - /etc/m3deploy/pod.json
            - prove
          timeoutSeconds: 325
          periodSeconds: 10
          failureThreshold: 360
        readinessProbe:
          httpGet:
            path: /health
            port: http
          timeoutSeconds: 25
          periodSeconds: 10
          failureThreshold: 3
        livenessProbe:
          httpGet:
            path: /health
            port: http
          timeoutSeconds: 25
          periodSeconds: 30
          failureThreshold: 10
        lifecycle:
          preStop:
            exec:
              command:
              - env
              - PYTHONPATH=/opt/m3deploy
              - python3
              - -m
              - m3pod
              - /etc/m3deploy/pod.json
              - drain
              - "10"
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - name: shm
          mountPath: /dev/shm
          readOnly: false
        - name: weights
          mountPath: /models
          readOnly: true
        - name: cache
          mountPath: /root/.cache
          readOnly: false
        - name: helper
          mountPath: /opt/m3deploy/m3pod
          readOnly: true
        - name: settings
          mountPath: /etc/m3deploy
          readOnly: true
        - name: files
          mountPath: /var/lib/m3deploy/deployments/m3-bf16-h200/servers/engine-0
          readOnly: true
      volumes:
      - name: shm
        emptyDir:
          medium: Memory
          sizeLimit: "16Gi"
      - name: weights
        persistentVolumeClaim:
          claimName: m3-bf16-h200-weights-781cd6d2
      - name: cache
        emptyDir: {}
      - name: helper
        configMap:
          name: m3-bf16-h200-helper
      - name: settings
        downwardAPI:
          items:
          - path: pod.json
            fieldRef:
              fieldPath: metadata.annotations['m3deploy/settings-0']
      - name: files
        downwardAPI:
          items:
          - path: vllm_access.py
            fieldRef:
              fieldPath: metadata.annotations['m3deploy/files-0']
