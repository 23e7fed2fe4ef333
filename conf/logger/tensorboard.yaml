tensorboard:
  _target_: vintagelm.callbacks.mirrors.TensorBoard
