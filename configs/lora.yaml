# Tunes only low-rank adapters. final/ has the merged model, and final/adapter/ is for PEFT:
#   lockstep train configs/lora.yaml train_loader.path=instructions.json
task: causal_lm
max_seq_len: 512
model:
  pretrained_model_name: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: {rank: 16, alpha: 32, dropout: 0.05}

train_loader:
  path:
eval_loader:
  fraction: 0.05

global_train_batch_size: 16
max_duration: 2ep
optimizer: {name: adamw, lr: 3.0e-4}
scheduler: {name: cosine_with_warmup, t_warmup: 0.06dur}
algorithms:
  gradient_clipping: {clipping_type: norm, clipping_threshold: 1.0}
