# @package _global_
# 7M parameters on TinyStories, rewritten in its 300 commonest lemmas.
defaults:
  - override /data: text
  - override /model: constrained7m
  - override /optim: adamw

sample_prompt: Once upon a time
data:
  path: hf://datasets/karpathy/tinystories-gpt4-clean
  lexicon:  # see docs/constrained.md
    k: 300
    words: null
    names: 50
    max_placeholders: 8
    count: occurrences
model:
  dropout: 0.1
optim:
  lr: 2.0e-3
train:
  epochs: 80
  batch_size: 64
validation:
  every: 100
  tokens: 131_072
checkpoint:
  every: 2000
snapshots:
  every: 5000
callbacks:
  best:
    _target_: vintagelm.callbacks.best.BestSnapshot
  dynamics:  # the usual probes have more rare words than there are placeholders
    probes: ["Once upon a time, there was a little girl", "One day, a boy went to the park"]
