#!/usr/bin/env bash
# A few scenarios on real kind clusters, with no image registry. It takes root, and what the scripts in kind-configs need.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tests=(cargo test --workspace --test suite --test kind_profile)

# Nothing can be fetched from inside with-podman.sh.
"${tests[@]}" --no-run
"${CARGO_TARGET_DIR:-target}/debug/ipamcheck" fetch kind helm
kind-configs/build-node-image.sh "$scratch/node.tar"

IPAMCHECK_BACKEND=kind kind-configs/with-podman.sh "$scratch/node.tar" \
    "${tests[@]}" --offline -- mask_grows lost_reply api_server_restart pods-across-pools
