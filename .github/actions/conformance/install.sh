#!/usr/bin/env bash
# Installs the ipamcheck that this action belongs to: the released binary if its ref is a release, else from source.
set -euo pipefail

# The runner unpacks an action in _actions/OWNER/REPOSITORY/REF. github.action_repository and github.action_ref will not
# do: inside another composite action, they can be that one's (https://github.com/actions/runner/issues/2473).
release_path='/_actions/([^/]+/[^/]+)/(v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?)/\.github/actions/conformance/?$'

root=$(mktemp -d -p "${RUNNER_TEMP:-/tmp}")
# Releases have binaries for Linux alone.
if [[ $(uname -s) == Linux && ${GITHUB_ACTION_PATH-} =~ $release_path ]]; then
    repository=${BASH_REMATCH[1]} tag=${BASH_REMATCH[2]}
    release=$GITHUB_SERVER_URL/$repository/releases/download/$tag
    archive=ipamcheck-$tag-linux-$(uname -m).tar.gz
    mkdir "$root/bin"
    for file in "$archive" SHA256SUMS; do
        curl --fail --silent --show-error --location --retry 3 --output "$root/$file" "$release/$file"
    done
    (cd "$root" && sha256sum --check --ignore-missing SHA256SUMS)
    tar -C "$root/bin" -xzf "$root/$archive" ipamcheck
else
    cargo install --locked --root "$root" --path "$(dirname "$0")/../../../harness"
fi
echo "binary=$root/bin/ipamcheck" >>"${GITHUB_OUTPUT:-/dev/stdout}"
