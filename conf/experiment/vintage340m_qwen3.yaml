# @package _global_
# vintage340m with QK-norm for a lower loss, and heads of size 128 for speed. Its snapshots are Qwen3s.
defaults:
  - vintage340m
  - _self_

model:
  qk_norm: true
  heads: 8
  kv_heads: 2
