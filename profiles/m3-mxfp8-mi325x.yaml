x-recipe: {status: validated, source: SemiAnalysisAI/InferenceX @ 843c625}
extends: m3-bf16-mi300x
model:
  repo: MiniMaxAI/MiniMax-M3-MXFP8
  revision: c5454eb03678d8710e54a4e0fc681b9f3b4a3dba
hardware: {accelerator: mi325x}
engine:
  args: {mm-encoder-tp-mode: null, mm-encoder-attn-backend: null}
serving: {text_only: true}
