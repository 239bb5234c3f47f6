# Preference tuning. Add train_loader.path=FILE, with a prompt, a chosen and a rejected answer in each row.
run_name: dpo
task: dpo
model:
  pretrained_model_name: HuggingFaceTB/SmolLM2-135M-Instruct
dpo:
  beta: 0.1
max_seq_len: 1024
eval_loader:
  fraction: 0.1
eval_on_start: true
global_train_batch_size: 8
max_duration: 1ep
optimizer:
  name: adamw
  lr: 1.0e-6
scheduler:
  name: linear_decay_with_warmup
  t_warmup: 0.06dur
algorithms:
  gradient_clipping:
    clipping_threshold: 1.0
