# @package _global_
# A tiny model on Python's own documentation: a minute or two on a CPU, with no download.
defaults:
  - override /data: pydoc
  - override /model: 1m

sample_prompt: A class definition
model:
  context: 128
  vocab_size: 2048
train:
  epochs: 4
  batch_size: 16
validation:
  every: 100
