# @package _global_
# vintage340m with QK-norm, which lowered the loss of smaller models. Its snapshots are Qwen3s.
defaults:
  - vintage340m
  - _self_

model:
  qk_norm: true
