apiVersion: v1
kind: ConfigMap
metadata:
  name: m3-int8-ascend910b-helper
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-int8-ascend910b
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
  name: m3-int8-ascend910b-settings-240eacf2
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-int8-ascend910b
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
data:
  pod.json: "{\n  \"busy_gauges\": [\n    \"vllm:num_requests_running\",\n    \"vllm:num_requests_waiting\"\
    \n  ],\n  \"ca\": \"\",\n  \"checkpoints\": [\n    {\n      \"endpoint\": \"https://modelscope.cn\"\
    ,\n      \"files\": null,\n      \"folder\": \"/models/Eco-Tech--MiniMax-M3-w8a8-0626/unpinned\"\
    ,\n      \"hub\": \"modelscope\",\n      \"include\": [],\n      \"managed\":\
    \ true,\n      \"repo\": \"Eco-Tech/MiniMax-M3-w8a8-0626\",\n      \"revision\"\
    : \"master\",\n      \"role\": \"model\",\n      \"source\": null,\n      \"token\"\
    : null,\n      \"total_bytes\": 441000000000\n    },\n    {\n      \"endpoint\"\
    : \"https://modelscope.cn\",\n      \"files\": null,\n      \"folder\": \"/models/Inferact--MiniMax-M3-EAGLE3-GQA/unpinned\"\
    ,\n      \"hub\": \"modelscope\",\n      \"include\": [],\n      \"managed\":\
    \ true,\n      \"repo\": \"Inferact/MiniMax-M3-EAGLE3-GQA\",\n      \"revision\"\
    : \"master\",\n      \"role\": \"draft\",\n      \"source\": null,\n      \"token\"\
    : null,\n      \"total_bytes\": 6149993396\n    }\n  ],\n  \"drain_seconds\":\
    \ 600,\n  \"format\": 1,\n  \"key_file\": \"/etc/m3deploy-key/api-key\",\n  \"\
    port\": 8000,\n  \"probe\": {\n    \"answer_timeout_seconds\": 300,\n    \"expect\"\
    : \"Paris\",\n    \"request\": {\n      \"chat_template_kwargs\": {\n        \"\
    thinking_mode\": \"disabled\"\n      },\n      \"max_tokens\": 2048,\n      \"\
    messages\": [\n        {\n          \"content\": \"What is the capital of France?\
    \ Answer in one short sentence.\",\n          \"role\": \"user\"\n        }\n\
    \      ],\n      \"model\": \"Eco-Tech/MiniMax-M3-w8a8-0626\",\n      \"temperature\"\
    : 0\n    }\n  }\n}\n"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: m3-int8-ascend910b-files-c95915a4
  labels:
    app.kubernetes.io/name: m3deploy
    app.kubernetes.io/instance: m3-int8-ascend910b
    app.kubernetes.io/managed-by: m3deploy
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
data:
  vllm_access.py: (a copy)
