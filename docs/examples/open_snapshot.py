"""One snapshot in transformers, TransformerLens and nnsight. Needs no vintagelm.

pip install transformer-lens nnsight
python open_snapshot.py runs/quickstart/snapshots/step-000200
"""

import sys

import torch
from nnsight import TransformersModel
from transformer_lens.model_bridge import TransformerBridge
from transformers import AutoModelForCausalLM, AutoTokenizer

folder = sys.argv[1]
torch.set_grad_enabled(False)
tokens = AutoTokenizer.from_pretrained(folder)("It is a truth universally acknowledged", return_tensors="pt").input_ids
logits = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)(tokens).logits

bridge = TransformerBridge.boot_transformers(folder, device="cpu", dtype=torch.float32)
lens_logits, cache = bridge.run_with_cache(tokens)
print(f"TransformerLens: logits differ by {(lens_logits - logits).abs().max():.1e}")
print(
    "  layer 0's attention to the previous token:", cache["blocks.0.attn.hook_pattern"][0].diagonal(-1, 1, 2).mean(-1)
)

model = TransformersModel(folder, task="text-generation", dtype=torch.float32, device_map="cpu", dispatch=True)
blocks = model.transformer.h if model.config.model_type == "gpt2" else model.model.layers
with model.trace(tokens):
    plain = model.lm_head.output.save()
with model.trace(tokens):
    blocks[0].mlp.output[:] = 0
    ablated = model.lm_head.output.save()
print(f"nnsight: logits differ by {(plain - logits).abs().max():.1e}")
print(f"  and by {(ablated - logits).abs().max():.1f} without the first MLP")
