# @package _global_
# A small model on your own books: data.path=~/books.
defaults:
  - override /data: books
  - override /model: 5m

train:
  epochs: 1
  batch_size: 16
validation:
  every: 500
  tokens: 65_536
snapshots:
  every: 500
