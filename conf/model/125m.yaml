defaults:
  - base
  - _self_

layers: 16
width: 768
heads: 12
kv_heads: 4
mlp_width: 2048
context: 2048
vocab_size: 32000
