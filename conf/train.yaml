# The settings are described in docs/training.md.
defaults:
  - _self_
  - data: books
  - model: 5m
  - optim: muon
  - trainer: default
  - callbacks: default
  - logger: none
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run_dir: null  # runs/<the overrides that change the result>
data_dir: data
seed: 0
compile: auto  # when the run is long enough to repay it; false also turns off 8-bit products and CUDA graphs
precision: auto  # bf16 where the hardware has it, or else fp32; with fp8 or int8 products where they pay
init_from: null
branch_from: null  # a run that differs only in length: its steps before the decay are not trained again
sample_prompt: It was  # continued when the run has finished

data:
  weights: {}  # passes per epoch by source, as in +data.weights.oldbailey=0.5
  prepared: null  # a folder of shards, to train without the text

tokenizer:
  kind: bpe  # or char
  vocab_size: ${model.vocab_size}
  path: null  # an existing tokenizer.json
  end_token: null  # its end-of-text token, if that has an unusual name
  sample_characters: 1_000_000_000

train:
  # The length: one of these four. One on the command line replaces the others.
  steps: null
  tokens: null
  epochs: 1
  flops: null  # by 6ND
  unique_tokens: null  # train on only this much of the text
  unique_from: start  # of each source; or everywhere, as a random sample of the sequences
  context: ${model.context}
  batch_size: 32  # sequences a step, over all devices
  micro_batch_size: auto  # sequences a forward pass
  max_hours: null  # stop cleanly this long after each start

validation:
  every: 200
  tokens: 262_144

checkpoint:
  every: 200
  minutes: 10
  keep: 2

snapshots:
  every: 200
  early: true  # also steps 0, 1, 2, 4, 8... up to the first regular one

recovery:
  max_rollbacks: 5

sweep:
  parallel: auto  # jobs at once; auto: as many as there are GPUs for, at trainer.devices each
  branch: true  # jobs that differ only in length share their steps before the decay

datamodule:
  _target_: vintagelm.data_modules.packed.PackedDataModule

hydra:  # the run directory is ours; Hydra writes nothing
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${oc.env:TMPDIR,/tmp}
    subdir: .
