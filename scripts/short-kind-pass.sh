#!/usr/bin/env bash
# A few scenarios on real kind clusters, with no image registry. It takes root, and what the scripts in kind-configs need.
#
# usage: scripts/short-kind-pass.sh [ARCHIVE]    from kind-configs/build-node-image.sh; without one, it builds its own
set -euo pipefail
archive=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# on_kind TEST_BINARY FILTER...
on_kind() {
    IPAMCHECK_BACKEND=kind kind-configs/with-podman.sh "$archive" \
        cargo test --offline --workspace --test "$1" -- "${@:2}" | tee "$scratch/log"
    # A filter that a renamed scenario no longer fits must not pass for a run.
    grep --quiet '^test result: ok\. [1-9]' "$scratch/log"
}

# Nothing can be fetched from inside with-podman.sh.
cargo test --workspace --test harness --test kind_profile --no-run
"${CARGO_TARGET_DIR:-target}/debug/ipamcheck" fetch kind helm
if [[ -z $archive ]]; then
    archive=$scratch/node.tar
    kind-configs/build-node-image.sh "$archive"
fi

on_kind harness _reconfigure_mask_grows _faults_lost_reply _faults_api_server_restart
on_kind kind_profile pods-across-pools
