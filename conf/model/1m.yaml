defaults:
  - base
  - _self_

layers: 3
width: 128
heads: 2
mlp_width: 320
context: 256
vocab_size: 4096
