# 1,835,136 parameters.
defaults:
  - gpt250k
  - _self_

layers: 4
width: 192
mlp_width: 768
