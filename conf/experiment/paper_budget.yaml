# @package _global_
# That study's open test: its smallest model on the FLOPs of its largest.
defaults:
  - paper_base
  - _self_

train:
  steps: 5142  # 400 steps x 3,233,280 / 251,520 parameters
validation:
  every: 500
