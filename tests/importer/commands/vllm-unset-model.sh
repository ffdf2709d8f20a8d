# SYNTHETIC
# expect: engine=vllm model=unresolved($MODEL) tp=2
python3 -m vllm.entrypoints.openai.api_server --model "$MODEL" --tensor-parallel-size "${TP:-2}" $MORE_ARGS
