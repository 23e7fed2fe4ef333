# @package _global_
# One run of the recipe that the two law sweeps share, on the characters of data.path=BOOKS.
defaults:
  - override /data: books
  - override /model: 250k
  - override /optim: muon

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
  centre_embedding: null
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
