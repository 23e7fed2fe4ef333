# Ungated, a stock Arcee: 6,987,008 parameters.
defaults:
  - base
  - _self_

layers: 8
width: 256
heads: 4
mlp_width: 1024
context: 512
vocab_size: 2700
mlp: gelu
qk_norm: false
