#!/usr/bin/env bash
# A few scenarios on real kind clusters, with no image registry. It takes root, and what the scripts in kind-configs need.
#
# usage: scripts/short-kind-pass.sh [ARCHIVE]    from kind-configs/build-node-image.sh; without one, it builds its own
set -euo pipefail
archive=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# on_kind TEST_BINARY FILTER...    where each filter fits one test
on_kind() {
    IPAMCHECK_BACKEND=kind kind-configs/with-podman.sh "$archive" \
        cargo test --offline --workspace --test "$1" -- --include-ignored "${@:2}" | tee "$scratch/$1"
    # A filter that a renamed test no longer fits must not pass for a run.
    grep --quiet "^test result: ok\. $(($# - 1)) passed" "$scratch/$1"
}

# Nothing can be fetched from inside with-podman.sh.
cargo test --workspace --test harness --test kind_profile --no-run
"${CARGO_TARGET_DIR:-target}/debug/ipamcheck" fetch kind helm
if [[ -z $archive ]]; then
    archive=$scratch/node.tar
    kind-configs/build-node-image.sh "$archive"
fi

# A boot mostly waits, so they overlap.
on_kind kind_profile pods-gain-a-family &
status=0
on_kind harness _faults_api_server_restart a_chart_meets_faults || status=$?
wait $! && exit "$status"
