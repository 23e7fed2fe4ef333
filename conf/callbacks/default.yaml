# They run in this order after each step: the curve is written before it is judged, and judged before it is saved.
flops:
  _target_: vintagelm.callbacks.flops.Flops
record:
  _target_: vintagelm.callbacks.record.Record
progress:
  _target_: vintagelm.callbacks.progress.Progress
  log_seconds: 30  # between lines, when the output is not a terminal
guard:
  _target_: vintagelm.callbacks.guard.Guard
stopping:
  _target_: vintagelm.callbacks.stopping.Stopping
rounding:  # checks fp8 or int8 products against plain ones
  _target_: vintagelm.callbacks.rounding.Rounding
  every: 200
  nats: 0.02
snapshots:
  _target_: vintagelm.callbacks.snapshots.Snapshots
checkpoints:
  _target_: vintagelm.callbacks.checkpoints.Checkpoints
dynamics:
  _target_: vintagelm.callbacks.dynamics.Dynamics
  probes: null  # a list of sentences; null is the openings of three novels
  sample_tokens: 24  # added to each probe at each snapshot
