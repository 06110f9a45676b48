#!/usr/bin/env bash
# Checks that the programs compile for the other platforms that they are meant for, where rustup can install those.
set -euo pipefail
cd "$(dirname "$0")/.."

for platform in aarch64-apple-darwin aarch64-unknown-linux-gnu; do
    if ! rustup target add "$platform"; then
        echo "NOT CHECKED: rustup cannot install $platform here, so nothing shows that the code compiles for it" >&2
        continue
    fi
    # A check links nothing, so the C code of dependencies, which would take the platform's own compiler, is not built.
    TARGET_CC=true TARGET_AR=true cargo check --locked --workspace --target "$platform"
done
