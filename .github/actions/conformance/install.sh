#!/usr/bin/env bash
# Installs the ipamcheck that this action belongs to: the binary from $RELEASES if $REF is a release, else from source.
set -euo pipefail

root=$(mktemp -d -p "${RUNNER_TEMP:-/tmp}")
# Releases have binaries for Linux alone.
if [[ $(uname -s) == Linux && ${REF-} =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$ ]]; then
    archive=ipamcheck-$REF-linux-$(uname -m).tar.gz
    mkdir "$root/bin"
    for file in "$archive" SHA256SUMS; do
        curl --fail --silent --show-error --location --retry 3 --output "$root/$file" "$RELEASES/$REF/$file"
    done
    (cd "$root" && sha256sum --check --ignore-missing SHA256SUMS)
    tar -C "$root/bin" -xzf "$root/$archive" ipamcheck
else
    cargo install --locked --root "$root" --path "$(dirname "$0")/../../../harness"
fi
echo "binary=$root/bin/ipamcheck" >>"${GITHUB_OUTPUT:-/dev/stdout}"
