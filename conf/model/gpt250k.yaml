# GPT-2 style, untied, for characters: 251,520 parameters.
defaults:
  - base
  - _self_

layers: 2
width: 96
heads: 4
mlp_width: 384
context: 64
vocab_size: 112
norm: layer
mlp: gelu
positions: learned
bias: true
qk_norm: false
tied: false
