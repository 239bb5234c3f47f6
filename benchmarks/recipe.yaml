# What the benchmarks' runs share. peer.py has the same recipe.
max_seq_len: 128
global_train_batch_size: 16
optimizer: {name: adamw, lr: 5.0e-5}
scheduler: {name: linear_decay_with_warmup, t_warmup: 0.06dur}
algorithms:
  gradient_clipping: {clipping_type: norm, clipping_threshold: 1.0}
eval_interval: 1dur
save_interval: never
