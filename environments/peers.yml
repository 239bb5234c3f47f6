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
