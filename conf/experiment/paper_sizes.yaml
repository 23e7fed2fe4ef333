# @package _global_
# That study's three sizes, 400 steps each, at two rates.
defaults:
  - paper_base
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: gpt250k,gpt2m,gpt3m
      optim.lr: 0.001,0.003
