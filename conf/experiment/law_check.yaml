# @package _global_
# Sixteen tiny runs on the characters of data.path=TEXT, to fit a law and test it.
defaults:
  - override /data: text
  - override /model: 250k
  - override /optim: muon

data:
  validation_share: 0.03
tokenizer:
  kind: char
model:
  vocab_size: 128
  context: 64
  mlp_width: ${times:3,${model.width}}
train:
  batch_size: 16
optim:  # in full, since published figures depend on it
  lr: 0.01
  embedding_lr_ratio: 0.3
  vector_lr_ratio: 0.3
  momentum: 0.95
  betas: [0.9, 0.95]
  weight_decay: 0.02
  clip: 1.0
  schedule: wsd
  warmup_steps: 20
  decay_share: 0.5
  final_lr_ratio: 0.0
validation:
  every: null
snapshots:
  every: null
  early: false
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.width: 32,48,64,96
      train.flops: 1.5e11,2.4e11,3.8e11,6e11
