# Llama 3 style: 336,897,024 parameters.
defaults:
  - base
  - _self_

layers: 20
width: 1024
heads: 16
kv_heads: 4
mlp_width: 4096
context: 4096
vocab_size: 32000
qk_norm: false
