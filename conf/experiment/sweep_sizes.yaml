# @package _global_
# Three sizes at three lengths: the fewest that give a scaling law.
defaults:
  - sweep_base
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: 250k,1m,5m
      train.tokens: 1000000,2000000,4000000
