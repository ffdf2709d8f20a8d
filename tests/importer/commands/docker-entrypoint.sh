# SYNTHETIC
# expect: engine=vllm model=/weights/chat-70b tp=8
docker run -d --gpus all --ipc=host -p 127.0.0.1:9000:8000 -v /weights:/weights:ro \
  vllm/vllm-openai:v0.27.1 /weights/chat-70b --tensor-parallel-size 8 --served-model-name chat
