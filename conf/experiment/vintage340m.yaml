# @package _global_
# 337M parameters, two epochs of the five archives, on one or more GPUs.
defaults:
  - override /data: vintage
  - override /model: vintage340m

sample_prompt: It is a truth universally acknowledged, that a single man in possession of a good fortune, must be in want of
optim:
  warmup_steps: 100
  momentum: 0.95
train:
  epochs: 2
  batch_size: 120
validation:
  tokens: 2_097_152
