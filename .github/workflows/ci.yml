name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  CARGO_INCREMENTAL: 0
  CARGO_PROFILE_DEV_DEBUG: 0

jobs:
  linux:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      # With micromamba, xtask installs the drivers and tools that everyone else tests with.
      - uses: mamba-org/setup-micromamba@v2
      - run: cargo xtask ci

  # The runners have no GPU, so these two test on lavapipe as well.
  windows:
    runs-on: windows-2022
    steps:
      - uses: actions/checkout@v4
      - name: Install the Vulkan loader and lavapipe
        uses: jakoch/install-vulkan-sdk-action@v1
        with:
          install_runtime: true
          install_lavapipe: true
      - name: Put the loader on the search path
        run: Add-Content $env:GITHUB_PATH "$env:VULKAN_SDK\runtime\x64"
      - run: cargo test --workspace --exclude xtask --all-features --no-fail-fast

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - name: Install the Vulkan loader and lavapipe
        run: |
          brew install vulkan-loader mesa
          manifests=("$(brew --prefix mesa)"/share/vulkan/icd.d/lvp_icd*.json)
          echo "VK_DRIVER_FILES=${manifests[0]}" >> "$GITHUB_ENV"
      - run: cargo test --workspace --exclude xtask --all-features --no-fail-fast

  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, windows-2022, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # On Linux this builds in a container with an old glibc, so that the wheel installs wherever jaxlib's does.
      - uses: PyO3/maturin-action@v1
        with:
          working-directory: crates/xlava-pjrt/python
          manylinux: "2014"
          args: --release --locked --out dist
      - name: Install the wheel, and load its library
        shell: bash
        run: |
          pip install crates/xlava-pjrt/python/dist/*.whl
          python -m xlava check --help
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: crates/xlava-pjrt/python/dist/*.whl
          if-no-files-found: error
