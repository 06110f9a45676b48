#!/usr/bin/env bash
# Packs one Linux program of this machine, with its libraries, as an image archive for `docker load`.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/image-lib.sh"

if (($# < 3)); then
    echo "usage: $0 PROGRAM IMAGE_NAME ARCHIVE [FIRST_ARGUMENT]..." >&2
    exit 2
fi
if ! program=$(type -P -- "$1"); then
    echo "$0: $1 is not a program" >&2
    exit 2
fi

entrypoint=''
for word in "/usr/local/bin/${program##*/}" "${@:4}"; do
    entrypoint+=${entrypoint:+, }$(json_string "$word")
done
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"
add_program "$root" "$program"
write_image "$root" "$2" "$3" "\"User\": \"65532:65532\", \"Entrypoint\": [$entrypoint]"
