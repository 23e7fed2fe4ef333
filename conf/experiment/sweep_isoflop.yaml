# @package _global_
# Four widths at each of three budgets of FLOPs.
defaults:
  - sweep_base
  - _self_

model:
  mlp_width: ${times:3,${model.width}}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.width: 48,64,96,144
      train.flops: 1e12,2e12,4e12
