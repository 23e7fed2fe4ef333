defaults:
  - base
  - _self_

layers: 2
width: 64
heads: 2
mlp_width: 192
context: 128
vocab_size: 2048
