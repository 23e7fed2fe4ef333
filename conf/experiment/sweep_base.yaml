# @package _global_
# One run of the recipe that the sweeps below share, on data.path=BOOKS.
defaults:
  - override /data: books
  - override /model: 250k

model:  # the same for every size, so that the losses can be compared
  vocab_size: 2048
  context: 256
train:
  tokens: 2_000_000
  epochs: null
  batch_size: 16
validation:
  tokens: 65_536
snapshots:
  every: null
  early: false
