# The classic recipe: AdamW for everything, with cosine decay.
kind: adamw
lr: 3.0e-4
betas: [0.9, 0.95]
weight_decay: 0.1
clip: 1.0
schedule: cosine
warmup_steps: 20
decay_share: 0.5  # with schedule=wsd
final_lr_ratio: 0.1
