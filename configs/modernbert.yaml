# Continues the pre-training of ModernBERT on your own long documents:
#   lockstep train configs/modernbert.yaml train_loader.path=corpus.txt
task: mlm
max_seq_len: 2048 # up to 8192
model:
  pretrained_model_name: answerdotai/ModernBERT-base
  gradient_checkpointing: true
mlm: {probability: 0.3, eval_probability: 0.15}

train_loader:
  path:
eval_loader:
  fraction: 0.02

global_train_batch_size: 32
max_duration: 3ep
optimizer: {name: adamw, lr: 5.0e-5}
scheduler: {name: linear_decay_with_warmup, t_warmup: 0.06dur}
algorithms:
  gradient_clipping: {clipping_type: norm, clipping_threshold: 1.0}
