defaults:
  - base
  - _self_

layers: 21
width: 2048
heads: 16
kv_heads: 4
mlp_width: 5632
context: 4096
vocab_size: 32000
