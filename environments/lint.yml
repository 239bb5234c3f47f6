# `make lint`. clang-tidy needs clang's own headers.
channels: [conda-forge]
dependencies:
  - clang-tools=22.1.0
  - clang=22.1.0
  - ruff=0.16
  - mypy=1.20
  - actionlint=1.7
