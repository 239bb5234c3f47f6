# Tunes a language model on instructions or chats:
#   lockstep train configs/instruct.yaml train_loader.path=instructions.json
#   lockstep predict runs/instruct questions.json --output answers.jsonl
task: causal_lm
max_seq_len: 512
model:
  pretrained_model_name: HuggingFaceTB/SmolLM2-135M-Instruct # or distilbert/distilgpt2

train_loader:
  path:
eval_loader:
  fraction: 0.05

global_train_batch_size: 16
max_duration: 2ep
optimizer: {name: adamw, lr: 5.0e-5}
scheduler: {name: cosine_with_warmup, t_warmup: 0.06dur}
algorithms:
  gradient_clipping: {clipping_type: norm, clipping_threshold: 1.0}
