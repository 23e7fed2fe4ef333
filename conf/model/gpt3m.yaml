# 3,233,280 parameters.
defaults:
  - gpt250k
  - _self_

layers: 4
width: 256
mlp_width: 1024
