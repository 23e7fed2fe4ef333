# Muon for the blocks' matrices, AdamW for the rest; warm-up, stable, linear decay.
kind: muon
lr: 0.02  # Muon's
embedding_lr_ratio: 1.0  # AdamW's rate for the embedding and the head, as a share of it; times 128 / width, up to 2
vector_lr_ratio: 0.75  # and for norms and biases
centre_embedding: true  # steps leave the mean of a tied embedding's rows as it is
momentum: 0.85  # long runs usually take 0.95
betas: [0.8, 0.95]
weight_decay: 0.02
clip: 1.0
schedule: wsd
warmup_steps: 20
decay_share: 0.5
final_lr_ratio: 0.0
