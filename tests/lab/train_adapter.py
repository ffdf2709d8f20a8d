"""Runs on the engine's Python: `train_adapter.py MODEL_FOLDER BASE_NAME OUT PROMPT ANSWER`.

Trains a LoRA on the last layer until the model gives that answer, and saves it as PEFT would.
"""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

# Above vLLM's default limit, so that it loads only if m3deploy raises that.
RANK = 32

folder, base, out, prompt, answer = sys.argv[1:]
torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
module = f"model.layers.{model.config.num_hidden_layers - 1}.mlp.down_proj"
layer = model.get_submodule(module)
down = (torch.randn(RANK, layer.in_features) / layer.in_features**0.5).requires_grad_()
up = torch.zeros(layer.out_features, RANK, requires_grad=True)
layer.register_forward_hook(lambda _, inputs, output: output + inputs[0] @ down.T @ up.T)

messages = [{"role": "user", "content": prompt}]
asked = tokenizer.encode(tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False))
wanted = [*tokenizer.encode(answer), tokenizer.eos_token_id]
optimizer = torch.optim.Adam([down, up], lr=0.01)
for _ in range(100):
    logits = model(torch.tensor([asked + wanted[:-1]]), logits_to_keep=len(wanted)).logits[0]
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(wanted))
    if loss < 0.01:
        break
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
else:
    sys.exit(f"the loss is still {loss}")

tensors = {
    f"base_model.model.{module}.lora_{name}.weight": it.detach() for name, it in (("A", down), ("B", up))
}
save_file(tensors, Path(out, "adapter_model.safetensors"))
config = {"peft_type": "LORA", "r": RANK, "lora_alpha": RANK, "target_modules": ["down_proj"], "bias": "none"}
Path(out, "adapter_config.json").write_text(json.dumps(config | {"base_model_name_or_path": base}))
