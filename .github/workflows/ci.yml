name: CI

on:
  pull_request:
  push:
    branches: [main]

# This runs a pull request's code, so it has no secret and cannot write.
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60 # .ci/run takes up to 45
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      # The default wheels include CUDA, which makes .venv 7 GB of the runner's 14 GB.
      # make reuses this .venv, and pip keeps the installed torch.
      - name: Install the CPU build of torch
        run: |
          python -m venv .venv
          .venv/bin/pip install --quiet --no-cache-dir --index-url https://download.pytorch.org/whl/cpu torch torchvision
      - run: .ci/run
