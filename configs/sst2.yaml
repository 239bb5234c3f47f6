# Fine-tunes BERT on SST-2, or on any file with a text and a label:
#   lockstep train configs/sst2.yaml train_loader.path=train.tsv eval_loader.path=dev.tsv --nproc-per-node 2
max_seq_len: 128
model:
  pretrained_model_name: google-bert/bert-base-uncased

train_loader:
  path: # the columns are detected; text_columns and label_column choose them
eval_loader:
  path:

global_train_batch_size: 32
max_duration: 3ep
optimizer: {name: adamw, lr: 2.0e-5}
scheduler: {name: linear_decay_with_warmup, t_warmup: 0.06dur}
algorithms:
  gradient_clipping: {clipping_type: norm, clipping_threshold: 1.0}
