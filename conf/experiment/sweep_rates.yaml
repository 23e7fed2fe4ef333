# @package _global_
# Four learning rates for each of two sizes.
defaults:
  - sweep_base
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: 250k,1m
      optim.lr: 0.005,0.01,0.02,0.04
