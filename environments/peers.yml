# The Python libraries that Lockstep is compared with: `make parity` and the benchmarks.
channels: [conda-forge]
dependencies:
  - python=3.13
  - pytorch=2.14.1=cpu_mkl*
  - transformers=5.9
  - tokenizers=0.22
  - accelerate=1.13
  - psutil=7.2
  - pytest=9
  - scikit-learn=1.9
  - scipy=1.18
  - pip=26
  # conda-forge's tensorboard and wandb need another protobuf than its PyTorch does.
  - pip:
      - tensorboard==2.22.0
      - wandb==0.32.0
      - peft==0.19.1
      - bitsandbytes==0.51.0
      - seqeval==1.2.2
      - sentence-transformers==6.3.0
      - datasets==5.2.0
      - trl==1.21.0
      - kubernetes-validate==1.37.0
      - kubeflow-trainer-api==2.3.0
