apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: m3-int8-ascend910b
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-int8-ascend910b
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  replicas: 1
  startupPolicy: LeaderCreated
  rolloutStrategy:
    type: RollingUpdate
    rollingUpdateConfiguration:
      maxSurge: 0
      maxUnavailable: 1
  leaderWorkerTemplate:
    size: 2
    restartPolicy: RecreateGroupOnPodRestart
    leaderTemplate:
      metadata:
        labels:
          app.kubernetes.io/name: m3deploy
          app.kubernetes.io/instance: m3-int8-ascend910b
          app.kubernetes.io/component: server
          m3deploy/service: m3-int8-ascend910b-api-eco-tech-minimax-m3-w8a8-0626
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
          m3deploy/files-0: (a copy)
      spec:
        terminationGracePeriodSeconds: 640
        shareProcessNamespace: true
        enableServiceLinks: false
        automountServiceAccountToken: false
        tolerations:
        - key: huawei.com/Ascend910
          operator: Exists
        securityContext:
          runAsUser: 0
        initContainers:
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
          image: quay.io/ascend/vllm-ascend:v0.30.0
          args:
          - python3
          - -I
          - /var/lib/m3deploy/deployments/m3-int8-ascend910b/servers/engine-0/vllm_access.py
          - RequireKey
          - vllm
          - serve
          - /models/Eco-Tech--MiniMax-M3-w8a8-0626/unpinned
          - --additional-config
          - '{"ascend_compilation_config":{"fuse_norm_quant":false},"enable_cpu_binding":true,"enable_flashcomm1":true,"multistream_overlap_shared_expert":false,"weight_nz_mode":2}'
          - --allowed-media-domains
          - none.invalid
          - --allowed-origins
          - '[]'
          - --compilation-config
          - '{"cudagraph_mode":"FULL_DECODE_ONLY"}'
          - --data-parallel-address
          - $(M3_HEAD_ADDRESS)
          - --data-parallel-rpc-port
          - "29501"
          - --data-parallel-size
          - "2"
          - --data-parallel-size-local
          - "1"
          - --distributed-executor-backend
          - mp
          - --enable-auto-tool-choice
          - --enable-expert-parallel
          - --gpu-memory-utilization
          - "0.92"
          - --host
          - 0.0.0.0
          - --limit-mm-per-prompt
          - '{"image":1,"video":0}'
          - --max-model-len
          - "131072"
          - --max-num-seqs
          - "8"
          - --port
          - "8000"
          - --quantization
          - ascend
          - --reasoning-parser
          - minimax_m3
          - --served-model-name
          - Eco-Tech/MiniMax-M3-w8a8-0626
          - --shutdown-timeout
          - "25"
          - --speculative-config
          - '{"method":"eagle3","model":"/models/Inferact--MiniMax-M3-EAGLE3-GQA/unpinned","num_speculative_tokens":3}'
          - --tensor-parallel-size
          - "8"
          - --tool-call-parser
          - minimax_m3
          - --trust-remote-code
          env:
          - name: M3_FABRIC_ADDRESS
            valueFrom:
              fieldRef:
                fieldPath: status.podIP
          - name: M3_FABRIC_INTERFACE
            value: eth0
          - name: M3_HEAD_ADDRESS
            value: $(LWS_LEADER_ADDRESS)
          - name: ASCEND_CONNECT_TIMEOUT
            value: "10000"
          - name: ASCEND_TRANSFER_TIMEOUT
            value: "10000"
          - name: GLOO_SOCKET_IFNAME
            value: $(M3_FABRIC_INTERFACE)
          - name: HCCL_CONNECT_TIMEOUT
            value: "7200"
          - name: HCCL_IF_IP
            value: $(M3_FABRIC_ADDRESS)
          - name: HCCL_OP_EXPANSION_MODE
            value: AIV
          - name: HCCL_SOCKET_IFNAME
            value: $(M3_FABRIC_INTERFACE)
          - name: HF_HUB_DISABLE_TELEMETRY
            value: "1"
          - name: HF_HUB_OFFLINE
            value: "1"
          - name: PYTORCH_NPU_ALLOC_CONF
            value: expandable_segments:True
          - name: TORCHINDUCTOR_CACHE_DIR
            value: /root/.cache/inductor
          - name: TP_SOCKET_IFNAME
            value: $(M3_FABRIC_INTERFACE)
          - name: TRITON_CACHE_DIR
            value: /root/.cache/triton
          - name: VLLM_ENGINE_READY_TIMEOUT_S
            value: "3600"
          - name: VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS
            value: "30000"
          - name: VLLM_HOST_IP
            value: $(M3_FABRIC_ADDRESS)
          - name: VLLM_MEDIA_URL_ALLOW_REDIRECTS
            value: "0"
          - name: VLLM_NO_USAGE_STATS
            value: "1"
          - name: VLLM_API_KEY
            valueFrom:
              secretKeyRef:
                name: m3-int8-ascend910b
                key: api-key
          - name: M3_ENGINE_KEY
            valueFrom:
              secretKeyRef:
                name: m3-int8-ascend910b
                key: api-key
          resources:
            requests:
              memory: "32Gi"
              huawei.com/Ascend910: "8"
            limits:
              huawei.com/Ascend910: "8"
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
          - name: node-0
            mountPath: /usr/local/dcmi
            readOnly: true
          - name: node-1
            mountPath: /usr/local/bin/npu-smi
            readOnly: true
          - name: node-2
            mountPath: /usr/local/Ascend/driver/lib64
            readOnly: true
          - name: node-3
            mountPath: /usr/local/Ascend/driver/version.info
            readOnly: true
          - name: node-4
            mountPath: /usr/local/Ascend/driver/tools/hccn_tool
            readOnly: true
          - name: node-5
            mountPath: /etc/ascend_install.info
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
            mountPath: /var/lib/m3deploy/deployments/m3-int8-ascend910b/servers/engine-0
            readOnly: true
        volumes:
        - name: shm
          emptyDir:
            medium: Memory
            sizeLimit: "100Gi"
        - name: weights
          persistentVolumeClaim:
            claimName: m3-int8-ascend910b-weights-c249e7d4
        - name: node-0
          hostPath:
            path: /usr/local/dcmi
        - name: node-1
          hostPath:
            path: /usr/local/bin/npu-smi
        - name: node-2
          hostPath:
            path: /usr/local/Ascend/driver/lib64
        - name: node-3
          hostPath:
            path: /usr/local/Ascend/driver/version.info
        - name: node-4
          hostPath:
            path: /usr/local/Ascend/driver/tools/hccn_tool
        - name: node-5
          hostPath:
            path: /etc/ascend_install.info
        - name: cache
          emptyDir: {}
        - name: helper
          configMap:
            name: m3-int8-ascend910b-helper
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
    workerTemplate:
      metadata:
        labels:
          app.kubernetes.io/name: m3deploy
          app.kubernetes.io/instance: m3-int8-ascend910b
          app.kubernetes.io/component: worker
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
          m3deploy/files-0: (a copy)
      spec:
        terminationGracePeriodSeconds: 640
        shareProcessNamespace: true
        enableServiceLinks: false
        automountServiceAccountToken: false
        tolerations:
        - key: huawei.com/Ascend910
          operator: Exists
        securityContext:
          runAsUser: 0
        initContainers:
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
          image: quay.io/ascend/vllm-ascend:v0.30.0
          args:
          - vllm
          - serve
          - /models/Eco-Tech--MiniMax-M3-w8a8-0626/unpinned
          - --additional-config
          - '{"ascend_compilation_config":{"fuse_norm_quant":false},"enable_cpu_binding":true,"enable_flashcomm1":true,"multistream_overlap_shared_expert":false,"weight_nz_mode":2}'
          - --allowed-media-domains
          - none.invalid
          - --allowed-origins
          - '[]'
          - --compilation-config
          - '{"cudagraph_mode":"FULL_DECODE_ONLY"}'
          - --data-parallel-address
          - $(M3_HEAD_ADDRESS)
          - --data-parallel-rpc-port
          - "29501"
          - --data-parallel-size
          - "2"
          - --data-parallel-size-local
          - "1"
          - --data-parallel-start-rank
          - "1"
          - --distributed-executor-backend
          - mp
          - --enable-auto-tool-choice
          - --enable-expert-parallel
          - --gpu-memory-utilization
          - "0.92"
          - --headless
          - --limit-mm-per-prompt
          - '{"image":1,"video":0}'
          - --max-model-len
          - "131072"
          - --max-num-seqs
          - "8"
          - --quantization
          - ascend
          - --reasoning-parser
          - minimax_m3
          - --served-model-name
          - Eco-Tech/MiniMax-M3-w8a8-0626
          - --shutdown-timeout
          - "25"
          - --speculative-config
          - '{"method":"eagle3","model":"/models/Inferact--MiniMax-M3-EAGLE3-GQA/unpinned","num_speculative_tokens":3}'
          - --tensor-parallel-size
          - "8"
          - --tool-call-parser
          - minimax_m3
          - --trust-remote-code
          env:
          - name: M3_FABRIC_ADDRESS
            valueFrom:
              fieldRef:
                fieldPath: status.podIP
          - name: M3_FABRIC_INTERFACE
            value: eth0
          - name: M3_HEAD_ADDRESS
            value: $(LWS_LEADER_ADDRESS)
          - name: ASCEND_CONNECT_TIMEOUT
            value: "10000"
          - name: ASCEND_TRANSFER_TIMEOUT
            value: "10000"
          - name: GLOO_SOCKET_IFNAME
            value: $(M3_FABRIC_INTERFACE)
          - name: HCCL_CONNECT_TIMEOUT
            value: "7200"
          - name: HCCL_IF_IP
            value: $(M3_FABRIC_ADDRESS)
          - name: HCCL_OP_EXPANSION_MODE
            value: AIV
          - name: HCCL_SOCKET_IFNAME
            value: $(M3_FABRIC_INTERFACE)
          - name: HF_HUB_DISABLE_TELEMETRY
            value: "1"
          - name: HF_HUB_OFFLINE
            value: "1"
          - name: PYTORCH_NPU_ALLOC_CONF
            value: expandable_segments:True
          - name: TORCHINDUCTOR_CACHE_DIR
            value: /root/.cache/inductor
          - name: TP_SOCKET_IFNAME
            value: $(M3_FABRIC_INTERFACE)
          - name: TRITON_CACHE_DIR
            value: /root/.cache/triton
          - name: VLLM_ENGINE_READY_TIMEOUT_S
            value: "3600"
          - name: VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS
            value: "30000"
          - name: VLLM_HOST_IP
            value: $(M3_FABRIC_ADDRESS)
          - name: VLLM_MEDIA_URL_ALLOW_REDIRECTS
            value: "0"
          - name: VLLM_NO_USAGE_STATS
            value: "1"
          resources:
            requests:
              memory: "32Gi"
              huawei.com/Ascend910: "8"
            limits:
              huawei.com/Ascend910: "8"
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
          - name: node-0
            mountPath: /usr/local/dcmi
            readOnly: true
          - name: node-1
            mountPath: /usr/local/bin/npu-smi
            readOnly: true
          - name: node-2
            mountPath: /usr/local/Ascend/driver/lib64
            readOnly: true
          - name: node-3
            mountPath: /usr/local/Ascend/driver/version.info
            readOnly: true
          - name: node-4
            mountPath: /usr/local/Ascend/driver/tools/hccn_tool
            readOnly: true
          - name: node-5
            mountPath: /etc/ascend_install.info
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
            mountPath: /var/lib/m3deploy/deployments/m3-int8-ascend910b/servers/engine-0
            readOnly: true
        volumes:
        - name: shm
          emptyDir:
            medium: Memory
            sizeLimit: "100Gi"
        - name: weights
          persistentVolumeClaim:
            claimName: m3-int8-ascend910b-weights-c249e7d4
        - name: node-0
          hostPath:
            path: /usr/local/dcmi
        - name: node-1
          hostPath:
            path: /usr/local/bin/npu-smi
        - name: node-2
          hostPath:
            path: /usr/local/Ascend/driver/lib64
        - name: node-3
          hostPath:
            path: /usr/local/Ascend/driver/version.info
        - name: node-4
          hostPath:
            path: /usr/local/Ascend/driver/tools/hccn_tool
        - name: node-5
          hostPath:
            path: /etc/ascend_install.info
        - name: cache
          emptyDir: {}
        - name: helper
          configMap:
            name: m3-int8-ascend910b-helper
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
