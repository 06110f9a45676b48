name: ci

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    name: ${{ matrix.part }}
    strategy:
      fail-fast: false
      matrix:
        part: [lint, test, kind]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: .github/scripts/use-rust.sh
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.part }}
      - if: matrix.part == 'kind'
        id: node-image
        run: |
          key=$(kind-configs/cached-node-image.sh --key)
          echo "key=$key" >>"$GITHUB_OUTPUT"
      # Caches are saved in reverse order, so this one is saved before rust-cache prunes target/.
      - if: matrix.part == 'kind'
        uses: actions/cache@v5
        with:
          path: target/node-image
          key: node-image-${{ steps.node-image.outputs.key }}
      # It installs packages, and the tests that need a container engine start their own, in namespaces that take root.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run ${{ matrix.part }}
      # The caches are pruned and saved without root.
      - run: sudo chown -R "$(id -u):$(id -g)" target ~/.cargo ~/.rustup
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: histories-and-logs-${{ matrix.part }}
          path: target/ipamcheck-out
          if-no-files-found: ignore
          overwrite: true
