# For a GPU: build-cuda/bin/lockstep sweep examples/sweeps/precision.yaml --repeat 3
name: Precision and kernels
description: roberta-base on synthetic rows of 256 tokens
method: grid
metric: {name: tokens_per_second}
parameters:
  per_device_train_batch_size: {value: 32}
  precision: {values: [fp32, tf32, amp_bf16, amp_fp16]}
  fused_kernels: {values: [true, false]}
