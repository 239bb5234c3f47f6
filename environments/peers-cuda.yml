# peers.yml for `make test-gpu`.
channels: [conda-forge]
dependencies:
  - python=3.13
  - pytorch=2.10.0=cuda129*
  - cuda-version=12.9
  - transformers=5.9
  - tokenizers=0.22
  - accelerate=1.13
  - psutil=7.2
  - pip=26
  - pip:
      - peft==0.19.1
