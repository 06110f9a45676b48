#!/usr/bin/env bash
# Measures `ipamcheck audit` beside `jq length`, and prints the audit table of docs/performance.md. It needs jq, GNU time,
# 2 GB of disk and, for jq, 4 GB of memory. The exit code is 1 if a goal is missed.
#
# usage: scripts/audit-benchmark.sh IPAMCHECK [FOLDER]    with a release build; files that FOLDER has are used again
set -euo pipefail
program=${1:?name the ipamcheck binary}
folder=${2:-ipamcheck-out/audit-benchmark}
mkdir -p "$folder"

# generate NODES SIZE FILE
generate() {
    local layout=(--compact-output)
    [[ $2 != full ]] || layout=(--indent 4)
    jq --null-input "${layout[@]}" --arg size "$2" --from-file "$(dirname "$0")/audit-cluster.jq" |
        awk -v nodes="$1" -f "$(dirname "$0")/audit-cluster.awk" >"$3.part"
    mv "$3.part" "$3"
}

# measure COMMAND...: prints its CPU seconds and its peak memory in MB.
measure() {
    command time --output "$folder/time" --format '%U %S %M' "$@" >"$folder/output"
    awk '{ printf "%.2f %.0f\n", $1 + $2, $3 * 1024 / 1e6 }' "$folder/time"
}

holds() { awk "BEGIN { exit !($1) }"; }

missed=0
echo "| Nodes | Pods, and as many Events | Objects | File (MB) | audit: CPU (s) | audit: memory (MB) | jq: CPU (s) | jq: memory (MB) |"
echo '|---|---|---|---|---|---|---|---|'
for workload in '5000 full' '5000 bare' '50000 bare'; do
    read -r nodes size <<<"$workload"
    file=$folder/$nodes-$size.json
    [[ -f $file ]] || generate "$nodes" "$size" "$file"
    ours=$(measure "$program" audit --strict "$file" --cluster-cidr 10.0.0.0/8 --service-cluster-ip-range 192.168.0.0/16)
    grep --quiet "the addresses of $((nodes * 30)) pods" "$folder/output"
    theirs='- -'
    ((nodes > 5000)) || theirs=$(measure jq length "$file")
    read -r seconds memory jq_seconds jq_memory <<<"$ours $theirs"
    echo "| $nodes | $((nodes * 30)) | $size | $(($(wc -c <"$file") / 1000000)) | $seconds | $memory | $jq_seconds | $jq_memory |"
    if ((nodes == 5000)); then
        holds "$seconds <= $jq_seconds && $memory < 200" || missed=1
        tenth=$seconds
    else
        holds "$seconds <= 15 * $tenth" || missed=1
    fi
done
exit "$missed"
