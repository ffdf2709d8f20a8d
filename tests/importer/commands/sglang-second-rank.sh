# SYNTHETIC
# expect: engine=sglang model=example/chat-700b tp=16
HEAD=198.51.100.1
python -m sglang.launch_server --model example/chat-700b --tp 16 \
  --nnodes 2 --node-rank 1 --dist-init-addr $HEAD:6000 --mem-fraction-static 0.8
