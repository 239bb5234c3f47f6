# Pre-trains a small FlexBERT with ModernBERT's choices from scratch:
#   lockstep train configs/flex-bert.yaml train_loader.path=corpus.txt
task: mlm
max_seq_len: 1024
model:
  name: flex_bert
  pretrained_model_name: google-bert/bert-base-uncased # only its config and tokenizer
  model_config:
    hidden_size: 256
    num_hidden_layers: 6
    num_attention_heads: 4
    intermediate_size: 384
    max_position_embeddings: 8192
    attention_layer: rope
    embedding_layer: sans_pos
    mlp_layer: glu
    final_norm: true
    skip_first_prenorm: true
    sliding_window: 128
    global_attn_every_n_layers: 3
    init_method: full_megatron
mlm: {probability: 0.3, eval_probability: 0.15}

train_loader:
  path:
eval_loader:
  fraction: 0.02

global_train_batch_size: 128
max_duration: 10ep
optimizer: {name: decoupled_adamw, lr: 8.0e-4, betas: [0.9, 0.98], eps: 1.0e-6, filter_bias_norm_wd: true}
scheduler: {name: warmup_stable_decay, t_warmup: 0.06dur}
