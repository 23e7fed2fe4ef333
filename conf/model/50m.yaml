defaults:
  - base
  - _self_

layers: 10
width: 512
heads: 8
mlp_width: 1536
context: 1024
vocab_size: 32000
