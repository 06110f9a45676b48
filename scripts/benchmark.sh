#!/usr/bin/env bash
# Measures all that docs/performance.md reports, and prints that page's two tables. It needs Linux, jq, 4 GiB of free
# memory and an otherwise idle machine. The exit code is 1 if a goal is missed.
#
# usage: scripts/benchmark.sh [OUT]
set -euo pipefail
out=$(realpath -m "${1:-ipamcheck-out/benchmark}")
cd "$(dirname "$0")/.."

cargo build --profile dist --workspace --bin ipamcheck --bin clustercidr-controller
built=$(realpath "${CARGO_TARGET_DIR:-target}/dist")
# The copy that is linked into ipamcheck would be charged with some of that program's memory.
controller=binary=$built/clustercidr-controller
unlimited=kube-controller-manager,qps=100000,burst=100000

bench() {
    printf '\n==> %s (at %d s)\n' "$1" "$SECONDS" >&2
    "$built/ipamcheck" bench --set "$controller" --out "$out/$1" "${@:2}" >&2
}

SECONDS=0
# Several times in turn, as two trials of one program can differ by a quarter.
again=(--versus "reference,$controller")
round=("${again[@]}" --versus "$unlimited")
bench first --no-baseline --versus "$unlimited" "${round[@]}" "${round[@]}"
bench bare --restarted --versus "$unlimited" "${round[@]}" "${round[@]}" "${round[@]}" "${round[@]}"
bench realistic --restarted --no-baseline --realistic
bench pools --restarted --no-baseline --pools 1000 "${again[@]}" "${again[@]}"
bench large --restarted --no-baseline --nodes 50000
# With the 200 new nodes, these fill a pool.
bench freed --restarted --no-baseline --nodes 3896 --freed
"$built/ipamcheck" bench --checker --json >"$out/checker.json"
printf '\n==> done (at %d s)\n\n' "$SECONDS" >&2

runs=("$out"/{first,bare,realistic,pools,large,freed}/bench.json "$out/checker.json")
jq --raw-output --slurp --from-file scripts/benchmark.jq "${runs[@]}" | tee "$out/tables.md"
! grep -q missed "$out/tables.md"
