# SYNTHETIC
# expect: engine=vllm model=example/chat-70b tp=4
export VLLM_LOGGING_LEVEL=INFO
NCCL_DEBUG=WARN nohup vllm serve example/chat-70b -tp=4\
  --max_model_len 16K --api-key example-key-0000 \
  --compilation-config '{"pass_config": {"enable_sp": false}}' >server.log 2>&1 &
