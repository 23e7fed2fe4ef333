# The switches of the one decoder. Sizes are in the other files. This combination is a stock Qwen3.
kv_heads: null  # one for each head
head_size: null  # width / heads
norm: rms  # or layer
mlp: swiglu  # or gelu, gelu_tanh
positions: rope  # or learned
bias: false
qk_norm: true
tied: true
dropout: 0.0
rope_base: 10_000
norm_eps: 1.0e-5
init_std: 0.02
zero_init: true  # every block starts as the identity
