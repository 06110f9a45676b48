#!/usr/bin/env bash
# Runs the suite as the action's inputs say, writes the job summary, and fails if the run or the comparison does.
set -euo pipefail

report=$(mktemp -d -p "${RUNNER_TEMP:-/tmp}" ipamcheck-report.XXXXXX)
echo "report=$report" >>"${GITHUB_OUTPUT:-/dev/stdout}"

arguments=(--target="${INPUT_TARGET:?give the action a target}" --out="$report")
[[ -z ${INPUT_KNOWN_FAILURES-} ]] || arguments+=(--known-failures="$INPUT_KNOWN_FAILURES")
[[ -z ${INPUT_TARGET_VERSION-} ]] || arguments+=(--target-version="$INPUT_TARGET_VERSION")
# xargs honours quotes and, unlike a shell, runs and expands nothing.
words=$(xargs --no-run-if-empty printf '%s\n' <<<"${INPUT_ARGS-}")
[[ -z $words ]] || mapfile -t -O "${#arguments[@]}" arguments <<<"$words"

status=0
"${INPUT_BINARY:-ipamcheck}" run "${arguments[@]}" || status=$?

if [[ -f $report/report.json ]]; then
    jq --raw-output --from-file "$(dirname "$0")/summary.jq" "$report/report.json"
else
    echo "ipamcheck ended with exit code $status before it could write a report. The step's log says why."
fi >>"${GITHUB_STEP_SUMMARY:-/dev/stdout}"

if [[ -n ${INPUT_BASELINE-} && -f $report/report.json ]]; then
    compared=0
    { echo && "${INPUT_BINARY:-ipamcheck}" compare --markdown -- "$INPUT_BASELINE" "$report"; } \
        >>"${GITHUB_STEP_SUMMARY:-/dev/stdout}" || compared=$?
    ((status != 0)) || status=$compared
fi
exit "$status"
