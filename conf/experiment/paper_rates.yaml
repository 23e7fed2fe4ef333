# @package _global_
# That study's three learning rates, 200 steps each.
defaults:
  - paper_base
  - _self_

train:
  steps: 200
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      optim.lr: 0.0003,0.003,0.03
