# @package _global_
# That study's eight epochs on 50,000 tokens.
defaults:
  - paper_base
  - _self_

train:
  steps: null
  epochs: 8
  unique_tokens: 50_176  # 49 whole steps
validation:
  every: 49
