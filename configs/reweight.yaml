# Learns how much each file should count to do well on target.jsonl, and then trains on that mix:
#   lockstep train configs/reweight.yaml 'train_loader.path=sources/*.jsonl' val_loader.path=target.jsonl
#   lockstep train configs/instruct.yaml 'train_loader.path=sources/*.jsonl' train_loader.weights=runs/reweight/final/weights.json
task: reweight
max_seq_len: 256
model:
  pretrained_model_name: distilbert/distilgpt2
reweight: {alpha: 10, lr_weights: 1.0e-2} # the rate times the steps should be 2 or more

train_loader:
  path:
val_loader:
  path:

global_train_batch_size: 16
max_duration: 300ba
optimizer: {name: adamw, lr: 1.0e-5}
