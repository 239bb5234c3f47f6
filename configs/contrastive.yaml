# Tunes an embedding model on pairs, triplets, graded pairs or plain texts; see docs/embeddings.md.
#   lockstep train configs/contrastive.yaml train_loader.path=pairs.csv 'train_loader.text_columns=[query, document]'
#   lockstep predict runs/contrastive texts.txt --output embeddings.jsonl
task: contrastive
max_seq_len: 128
model:
  pretrained_model_name: sentence-transformers/all-MiniLM-L6-v2

train_loader:
  path:
eval_loader:
  fraction: 0.05

global_train_batch_size: 64 # all other rows of a batch are a row's negatives
max_duration: 3ep
optimizer: {name: adamw, lr: 5.0e-5}
scheduler: {name: linear_decay_with_warmup, t_warmup: 0.06dur}
algorithms:
  gradient_clipping: {clipping_type: norm, clipping_threshold: 1.0}
