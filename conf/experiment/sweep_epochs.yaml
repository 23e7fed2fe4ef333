# @package _global_
# One to sixteen epochs of 500,000 tokens, for three sizes.
defaults:
  - sweep_base
  - _self_

train:
  unique_tokens: 500_000
  unique_from: everywhere  # the start alone is a book or two, unlike the validation text
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: 250k,1m,5m
      train.epochs: 0.5,1,2,4,8,16
