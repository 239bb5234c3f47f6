# lockstep sweep examples/sweeps/batch.yaml --repeat 3
name: Batch size and activation checkpointing
description: roberta-base on synthetic rows of 1 to 256 tokens
method: grid
parameters:
  varied_lengths: {value: true}
  gradient_checkpointing: {values: [false, true]}
  per_device_train_batch_size: {values: [4, 8, 16]}
