#!/usr/bin/env bash
# Makes the workspace's `rust-version` the default toolchain, so that a new Rust release cannot fail a build.
set -euo pipefail
cd "$(dirname "$0")/../.."

version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
rustup default "$version"
