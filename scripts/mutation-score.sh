#!/usr/bin/env bash
# Measures the suite with faults that nobody chose: it builds a seeded sample of cargo-mutants' changes to the controller
# at HEAD, and runs the conformance suite on each. docs/mutants.md has the method. It needs Linux, cargo-mutants
# and jq, and takes a minute or two for each mutant. Started again, it goes on where it stopped.
#
# usage: [AT_ONCE=1] scripts/mutation-score.sh IPAMCHECK SEED [SIZE] [FOLDER]    with a release build
set -euo pipefail
IPAMCHECK=$(realpath "${1:?name the ipamcheck binary}")
seed=${2:?give a seed}
size=${3:-60}
folder=${4:-ipamcheck-out/mutation-score}
mkdir -p "$folder/$seed"
folder=$(realpath "$folder")
source=$folder/source

# build FOLDER: leaves there the controller as its source now stands, and a target file with the CRD that it prints.
build() {
    cargo build --quiet --locked --manifest-path "$source/Cargo.toml" --target-dir "$folder/target" \
        --package clustercidr-controller 2>"$1/build.log" || return
    cp -RL "$source/harness/targets/manifests" "$1"
    # A mutant may loop and allocate, so its memory is limited.
    sed -e 's/except: \[Deployment\]}/except: [Deployment, CustomResourceDefinition]}\n  - file: crd.yaml/' \
        -e 's/^command:$/&\n  - prlimit\n  - --data=1000000000/' \
        "$source/harness/targets/reference.yaml" >"$1/target.yaml"
    "$folder/target/debug/clustercidr-controller" crd >"$1/crd.yaml" || true
    cp "$folder/target/debug/clustercidr-controller" "$1/controller"
}

# judge FOLDER: writes `caught`, `survived` or `undecided` to its file `verdict`, with the first scenario that failed.
judge() {
    [[ ! -f $1/verdict ]] || return 0
    local status=0 failed
    "$IPAMCHECK" run --strict --fail-fast --jobs 4 --target "$1/target.yaml" --set "binary=$1/controller" \
        --out "$1/run" >"$1/run.log" 2>&1 || status=$?
    case $status in
        0) echo survived ;;
        1) failed=$(jq --raw-output 'first(.scenarios[] | select(.verdict == "failed").name)' "$1/run/report.json") &&
            echo "caught $failed" ;;
        *) echo undecided ;;
    esac >"$1/verdict"
}
export -f judge
export IPAMCHECK RUSTFLAGS=--cap-lints=allow

rm -rf "$source"
git clone --quiet "$(dirname "$0")/.." "$source"
cargo mutants --dir "$source" --package clustercidr-controller --list --json >"$folder/mutants.json"

# The order of the draw is that of a hash, so it is the same on every machine.
jq --raw-output '.[].name' "$folder/mutants.json" | sort --unique | while IFS= read -r name; do
    echo "$(sha256sum <<<"$seed $name" | cut -c 1-12) $name"
done | LC_ALL=C sort >"$folder/$seed/draw"

mkdir -p "$folder/$seed/unchanged"
build "$folder/$seed/unchanged"
judge "$folder/$seed/unchanged"
if [[ $(<"$folder/$seed/unchanged/verdict") != survived ]]; then
    echo "the unchanged controller does not pass, so nothing can be measured: see $folder/$seed/unchanged/run.log" >&2
    rm "$folder/$seed/unchanged/verdict"
    exit 1
fi

sample=()
while ((${#sample[@]} < size)) && read -r -u 3 id name; do
    mutant=$folder/$seed/$id
    if [[ ! -f $mutant/name ]]; then
        mkdir -p "$mutant"
        jq --arg name "$name" 'first(.[] | select(.name == $name))' "$folder/mutants.json" >"$mutant/mutant.json"
        jq --join-output .diff "$mutant/mutant.json" | patch --quiet "$source/$(jq --raw-output .file "$mutant/mutant.json")"
        # One that does not compile is no program, and the next is drawn in its place.
        build "$mutant" || grep --quiet 'could not compile' "$mutant/build.log"
        git -C "$source" checkout --quiet .
        echo "$name" >"$mutant/name"
    fi
    [[ ! -f $mutant/controller ]] || sample+=("$mutant")
done 3<"$folder/$seed/draw"

# shellcheck disable=SC2016 # The inner shell expands it.
printf '%s\0' "${sample[@]}" | xargs -0 -n 1 -P "${AT_ONCE:-1}" bash -c 'judge "$1"' judge
for mutant in "${sample[@]}"; do
    echo "$(<"$mutant/verdict") | $(<"$mutant/name") | $(basename "$mutant")"
done | sort | tee "$folder/$seed/verdicts"
cut -d ' ' -f 1 "$folder/$seed/verdicts" | uniq -c
