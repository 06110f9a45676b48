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
  lint-and-test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: .github/scripts/use-rust.sh
      - uses: mamba-org/setup-micromamba@v2
      # The tests that need a container engine start their own, in namespaces that take root.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: histories-and-logs
          path: target/ipamcheck-out
          if-no-files-found: ignore
          overwrite: true
