apiVersion: v1
kind: ConfigMap
metadata:
  name: m3-bf16-h200-helper
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-bf16-h200
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
data:
  __main__.py: (a copy)
  answers.py: (a copy)
  authorities.py: (a copy)
  hub_client.py: (a copy)
  listing.py: (a copy)
  metrics.py: (a copy)
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: m3-bf16-h200-settings-2a5dd63d
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-bf16-h200
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
data:
  pod.json: "{\n  \"busy_gauges\": [\n    \"vllm:num_requests_running\",\n    \"vllm:num_requests_waiting\"\
    \n  ],\n  \"ca\": \"\",\n  \"checkpoints\": [\n    {\n      \"endpoint\": \"https://huggingface.co\"\
    ,\n      \"files\": null,\n      \"folder\": \"/models/MiniMaxAI--MiniMax-M3/f0e1c1e04d40177e4673a22097036854f536e9c0\"\
    ,\n      \"hub\": \"huggingface\",\n      \"include\": [],\n      \"managed\"\
    : true,\n      \"repo\": \"MiniMaxAI/MiniMax-M3\",\n      \"revision\": \"f0e1c1e04d40177e4673a22097036854f536e9c0\"\
    ,\n      \"role\": \"model\",\n      \"source\": null,\n      \"token\": null,\n\
    \      \"total_bytes\": 854176398808\n    }\n  ],\n  \"drain_seconds\": 600,\n\
    \  \"format\": 1,\n  \"key_file\": \"/etc/m3deploy-key/api-key\",\n  \"port\"\
    : 8000,\n  \"probe\": {\n    \"answer_timeout_seconds\": 300,\n    \"expect\"\
    : \"Paris\",\n    \"request\": {\n      \"chat_template_kwargs\": {\n        \"\
    thinking_mode\": \"disabled\"\n      },\n      \"max_tokens\": 2048,\n      \"\
    messages\": [\n        {\n          \"content\": \"What is the capital of France?\
    \ Answer in one short sentence.\",\n          \"role\": \"user\"\n        }\n\
    \      ],\n      \"model\": \"MiniMaxAI/MiniMax-M3\",\n      \"temperature\":\
    \ 0\n    }\n  }\n}\n"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: m3-bf16-h200-files-c95915a4
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-bf16-h200
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
data:
  vllm_access.py: (a copy)
