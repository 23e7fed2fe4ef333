defaults:
  - base
  - _self_

layers: 4
width: 256
heads: 4
mlp_width: 704
context: 256
vocab_size: 8192
