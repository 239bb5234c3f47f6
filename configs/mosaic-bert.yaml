# Pre-trains a small MosaicBERT from scratch, and then fine-tunes it:
#   lockstep train configs/mosaic-bert.yaml train_loader.path=corpus.txt
#   lockstep train configs/sst2.yaml load_path=runs/mosaic-bert/final train_loader.path=train.tsv
task: mlm
max_seq_len: 128
model:
  name: mosaic_bert
  pretrained_model_name: google-bert/bert-base-uncased # only its config and tokenizer
  model_config: {hidden_size: 256, num_hidden_layers: 4, num_attention_heads: 4, intermediate_size: 1024}
mlm: {probability: 0.3, eval_probability: 0.15}

train_loader:
  path:
eval_loader:
  fraction: 0.02

global_train_batch_size: 128
max_duration: 10ep
optimizer: {name: decoupled_adamw, lr: 5.0e-4, betas: [0.9, 0.98], eps: 1.0e-6, weight_decay: 1.0e-5}
scheduler: {name: linear_decay_with_warmup, t_warmup: 0.06dur, alpha_f: 0.02}
