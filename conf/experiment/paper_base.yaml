# @package _global_
# A published study's smallest run, on the characters of data.path=TEXT.
defaults:
  - override /data: text
  - override /model: gpt250k
  - override /optim: adamw

sample_prompt: "KING:"
data:
  validation_share: 0.1
tokenizer:
  kind: char
model:
  zero_init: false
train:
  steps: 400
  epochs: null
  batch_size: 16
optim:
  lr: 3.0e-3  # the best of the study's three; it does not say which rate its other runs had
  weight_decay: 0.01
  betas: [0.9, 0.999]  # not stated either, so PyTorch's
  clip: 1.0
  schedule: cosine
  warmup_steps: 20
  final_lr_ratio: 0.0
validation:
  every: null
snapshots:
  every: null
  early: false
