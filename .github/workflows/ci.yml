name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/lockstep/ccache
            ~/.cache/lockstep/clang-tidy
          key: lockstep-${{ hashFiles('environments/*.yml') }}-${{ github.sha }}
          restore-keys: lockstep-${{ hashFiles('environments/*.yml') }}-
      - run: .ci/run
