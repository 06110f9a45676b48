name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: .github/scripts/release.sh check "$GITHUB_REF_NAME"

  ci:
    needs: version
    uses: ./.github/workflows/ci.yml

  e2e:
    needs: version
    uses: ./.github/workflows/e2e.yml

  binaries:
    needs: [ci, e2e]
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # Older than the Debian of the controller's image, so that the programs run there and on hosts with an older glibc.
    container: docker.io/library/rust:1.95-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: cargo build --profile dist --locked --package ipamcheck --package clustercidr-controller
      - run: .github/scripts/release.sh binaries target/dist
      - uses: actions/upload-artifact@v7
        with:
          name: dist-${{ matrix.runner }}
          path: dist
          overwrite: true

  assemble:
    needs: binaries
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - run: .github/scripts/release.sh conformance
      - run: .github/scripts/release.sh chart
      - run: .github/scripts/release.sh checksums
      - uses: actions/upload-artifact@v7
        with:
          name: release
          path: dist
          overwrite: true

  # The only job that can write, and it runs none of the project's programs.
  publish:
    needs: assemble
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          name: release
          path: dist
      - run: .github/scripts/release.sh publish
        env:
          GH_TOKEN: ${{ github.token }}
