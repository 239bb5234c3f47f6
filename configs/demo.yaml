# A small BERT that learns from scratch to route support tickets, offline. `make demo` runs it.
model:
  pretrained_model_name: examples/demo/model # a config.json and a vocabulary, without weights
  use_pretrained: false

train_loader: {path: examples/demo/train.tsv}
eval_loader: {path: examples/demo/dev.tsv}

global_train_batch_size: 32
max_duration: 4ep
console_log_interval: 20ba
optimizer: {name: adamw, lr: 1.0e-3, weight_decay: 0.01}
scheduler: {name: linear_decay_with_warmup, t_warmup: 0.1dur}
algorithms:
  gradient_clipping: {clipping_type: norm, clipping_threshold: 1.0}
save_interval: 1ep
