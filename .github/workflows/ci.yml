name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  actions: read
  contents: read

jobs:
  affected:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        node: [20, 22, 24]
    steps:
      - uses: actions/checkout@v4
        with:
          # nx affected compares against an earlier commit.
          fetch-depth: 0
          filter: tree:0
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: nvrtc
          create-args: -c conda-forge cuda-nvrtc=12.0 cuda-cudart-dev=12.0 cuda-cccl=12.0
          cache-environment: true
      - run: echo "CUDA_HOME=$MAMBA_ROOT_PREFIX/envs/nvrtc" >> "$GITHUB_ENV"
      - uses: nrwl/nx-set-shas@v4
      - run: npm ci
      - run: npx nx affected -t lint typecheck test build
      - run: npm run compatibility
      - run: npm run docs
