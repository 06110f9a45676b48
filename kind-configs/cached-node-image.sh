#!/usr/bin/env bash
# Prints the path of an archive from build-node-image.sh, which it keeps in target/node-image and builds only when the
# recipe has changed. Delete that folder to take in newer Debian packages.
#
# usage: kind-configs/cached-node-image.sh [--key]    --key prints the recipe's hash, and builds nothing
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/.."

recipe() {
    echo "$(uname -m) ${DEBIAN_MIRROR-}"
    find kind-configs/{build-node-image.sh,image-lib.sh,node-image} -type f -exec sha256sum {} + | LC_ALL=C sort
}

key=$(recipe | sha256sum | cut -c -16)
case $* in
    "") ;;
    --key) echo "$key" && exit ;;
    *) echo "usage: $0 [--key]" >&2 && exit 2 ;;
esac

folder=$(realpath -m "${CARGO_TARGET_DIR:-target}/node-image")
archive=$folder/$key.tar
mkdir -p "$folder"
# A second caller waits for the first one's build.
exec 9<"$folder"
flock 9
if [[ ! -f $archive ]]; then
    kind-configs/build-node-image.sh "$folder/unfinished.tar" >&2 9<&-
    mv "$folder/unfinished.tar" "$archive"
fi
find "$folder" -maxdepth 1 -type f ! -name "$key.tar" -delete
echo "$archive"
