# @package _global_
# Tiny runs on the characters of data.path=BOOKS, over a range wide enough to fit a law and test it.
defaults:
  - law_base
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.width: 16,24,32,48
      train.tokens: 400000,800000,1600000
