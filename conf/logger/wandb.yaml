# The key comes from WANDB_API_KEY or `wandb login`. Without one, the run is logged offline.
wandb:
  _target_: vintagelm.callbacks.mirrors.WandB
  project: vintagelm
  entity: null
  timeout_seconds: 20
