defaults:
  - base
  - _self_

layers: 8
width: 384
heads: 6
mlp_width: 1024
context: 512
vocab_size: 16384
