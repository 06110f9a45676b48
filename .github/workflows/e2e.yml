name: e2e

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: e2e-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: .github/scripts/use-rust.sh
      - uses: Swatinem/rust-cache@v2
      - run: cargo build --release --locked --package ipamcheck
      - uses: actions/upload-artifact@v7
        with:
          name: e2e-ipamcheck
          path: target/release/ipamcheck
          retention-days: 1
          overwrite: true

  kind:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        kubernetes: ["1.31", "1.32", "1.33", "1.34", "1.35", "1.36", "1.37"]
        config: [ipv4, ipv6, dual-stack]
        include:
          - {kubernetes: "1.37", config: ha}
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          name: e2e-ipamcheck
          path: dist
      # Artifacts lose their modes.
      - run: chmod +x dist/ipamcheck
      - uses: ./.github/actions/conformance
        with:
          binary: dist/ipamcheck
          target: reference
          args: --strict --backend kind --kubernetes ${{ matrix.kubernetes }} --kind-config ${{ matrix.config }}
          artifact: e2e-${{ matrix.kubernetes }}-${{ matrix.config }}

  chart:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          name: e2e-ipamcheck
          path: dist
      - run: chmod +x dist/ipamcheck
      - uses: ./.github/actions/conformance
        with:
          binary: dist/ipamcheck
          target: harness/tests/packaged/reference.yaml
          args: --backend kind --set "binary=${{ github.workspace }}/dist/ipamcheck" --sample 10
          artifact: e2e-chart
