# @package _global_
# Sixteen tiny runs on the characters of data.path=TEXT, to fit a law quickly. law_wide spans more.
defaults:
  - law_base
  - _self_
  - override /data: text

data:
  validation_share: 0.03
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.width: 32,48,64,96
      train.flops: 1.5e11,2.4e11,3.8e11,6e11
