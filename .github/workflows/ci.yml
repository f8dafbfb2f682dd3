name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 2 * * *"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  quick:
    name: Quick tests on Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.11", "3.12", "3.13", "3.14"]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: make test

  platform:
    name: End-to-end tests on ${{ matrix.system }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: windows-2025, python: \user\Scripts\python.exe }
          - { system: macos-15, python: /user/bin/python }
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: python -m pip install ".[onnx]" pytest
      - name: Make a Python that lacks otel_diag
        run: |
          python -m venv user
          python -m pip --python user install onnx onnxruntime
      - run: python -m pytest -q --confcutdir tests/platforms/portable tests/platforms/portable
        env:
          DIAG_USERS_PYTHON: ${{ github.workspace }}${{ matrix.python }}
      - name: Start and stop Jaeger's release
        run: otel-diag up && otel-diag doctor && otel-diag down

  full:
    name: Lint, and the full tests that need no converter
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The tests need Debian's Chromium, which Ubuntu offers only as a snap.
    container:
      image: python:3.11-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # A test runs the earlier releases.
      - uses: actions/setup-go@v6
        with:
          go-version: stable
          cache: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - uses: actions/cache@v6
        with:
          path: |
            ~/.cache/otel-diag
            ~/.cache/otel-diag-dev
          key: builds-${{ hashFiles('pyproject.toml', 'tests/support/**', 'otel_diag/_jaeger/build.py') }}
          restore-keys: builds-
      - run: apt-get update -q && apt-get install -y -q --no-install-recommends chromium fonts-dejavu-core
      - run: make lint docs test-full test-pythons
        env:
          DIAG_ENVIRONMENT: none

  environment:
    name: Full tests in ${{ matrix.environment }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        environment: [torch-2.0, torch-2.5, torch-2.8, torch, torch-2.14, converters, paddle]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: make test-full
        env:
          DIAG_ENVIRONMENT: ${{ matrix.environment }}

  scoreboard:
    name: Every case of the scoreboard
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: make scoreboard
