#!/usr/bin/env bash
# Packs one Linux program of this machine, with its libraries, as an image archive for `docker load`.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/image-lib.sh"

if (($# != 3)); then
    echo "usage: $0 PROGRAM IMAGE_NAME ARCHIVE" >&2
    exit 2
fi

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"
add_program "$root" "$1"
write_image "$root" "$2" "$3" "\"User\": \"65532:65532\", \"Entrypoint\": [\"/usr/local/bin/${1##*/}\"]"
