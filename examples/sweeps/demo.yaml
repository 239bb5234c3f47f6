# Offline: lockstep sweep examples/sweeps/demo.yaml --config configs/demo.yaml
name: The demo's recipe
method: random
run_cap: 12
metric: {name: eval/loss, goal: minimize}
parameters:
  optimizer.lr: {distribution: log_uniform_values, min: 1.0e-5, max: 1.0e-2}
  global_train_batch_size: {values: [16, 32, 64]}
  scheduler.name: {values: [linear_decay_with_warmup, cosine_with_warmup]}
  max_duration: {value: 2ep}
