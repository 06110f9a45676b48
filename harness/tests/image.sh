#!/usr/bin/env bash
# Runs the tests of harness/image.rs, with a podman of their own. It takes root, and no image registry.
set -euo pipefail
script=$(realpath "$0")
cd "${script%/*}/../.."

if [[ ${1-} == --inside ]]; then
    export DOCKER_HOST=unix:///run/podman.sock
    podman load --quiet --input "$2"
    podman system service --time 0 "$DOCKER_HOST" &
    for _ in {1..300}; do [[ -S /run/podman.sock ]] || sleep 0.1; done
    # One at a time, since they count containers.
    exec cargo test --offline --workspace --test harness image:: -- --ignored --test-threads 1
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
ipamcheck=${CARGO_TARGET_DIR:-target}/debug/ipamcheck
cargo test --workspace --test harness --no-run
# This fetches the control plane, which cannot be done from inside.
"$ipamcheck" fetch kube-apiserver etcd
kind-configs/pack-image.sh "$ipamcheck" localhost/ipamcheck:test "$scratch/image.tar"
kind-configs/pack-image.sh "$BASH" localhost/bash:test "$scratch/bash.tar"
kind-configs/with-podman.sh "$scratch/image.tar" "$script" --inside "$scratch/bash.tar"
