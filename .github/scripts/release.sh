#!/usr/bin/env bash
# The parts of a release. Each writes to dist/, and only `publish` sends anything anywhere.
set -euo pipefail
cd "$(dirname "$0")/../.."

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
owner=${GITHUB_REPOSITORY_OWNER:-OWNER}
registry=ghcr.io/${owner,,}
image=$registry/clustercidr-controller
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# check TAG: the tag, the crates and the chart must agree.
check() {
    local versions
    versions=$({ echo "v$version" && echo "$1" && sed -En 's/^(version|appVersion): /v/p' controller/chart/Chart.yaml; } | sort -u)
    if [[ $versions != "v$version" ]]; then
        echo "the tag, Cargo.toml and Chart.yaml name different versions: ${versions//$'\n'/, }" >&2
        exit 1
    fi
}

# binaries FOLDER: packs the two programs that were built there.
binaries() {
    local program
    ln -s ipamcheck "$scratch/kubectl-ipamcheck"
    for program in ipamcheck clustercidr-controller; do
        local plugin=()
        [[ $program != ipamcheck ]] || plugin=(-C "$scratch" kubectl-ipamcheck)
        tar -czf "dist/$program-v$version-linux-$(uname -m).tar.gz" LICENSE -C "$1" "$program" "${plugin[@]}"
    done
}

# chart: the chart and the plain manifest, pointed at the published image.
chart() {
    cp -r controller/chart "$scratch/chart"
    sed -i "s|^  repository: .*|  repository: $image|" "$scratch/chart/values.yaml"
    helm package "$scratch/chart" --destination dist
    sed -E "s|(image: \"?)clustercidr-controller:|\1$image:|" controller/deploy/clustercidr-controller.yaml \
        >dist/clustercidr-controller.yaml
    grep --quiet --fixed-strings "$image:$version" dist/clustercidr-controller.yaml
}

# conformance [ARGUMENT]...: runs the suite with the packed programs, and packs its report.
conformance() {
    unpack ipamcheck "$(uname -m)" "$scratch"
    unpack clustercidr-controller "$(uname -m)" "$scratch"
    # With names alone, the report's command can be repeated anywhere.
    (cd "$scratch" && PATH=$scratch:$PATH ipamcheck run --set binary=clustercidr-controller --strict --out conformance "$@")
    tar -C "$scratch" -czf "dist/conformance-v$version.tar.gz" conformance
    cp "$scratch/conformance/report.html" "dist/conformance-v$version.html"
}

checksums() {
    rm -f dist/SHA256SUMS
    (cd dist && sha256sum -- * >"$scratch/SHA256SUMS")
    mv "$scratch/SHA256SUMS" dist/
}

# publish: pushes the image and the chart, and makes the GitHub release. It needs $GH_TOKEN.
publish() {
    local -A platforms=([x86_64]=amd64 [aarch64]=arm64)
    local machine tag tags=() flags=(--verify-tag --generate-notes)
    docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
    helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
    for machine in "${!platforms[@]}"; do
        tag=$image:$version-${platforms[$machine]}
        unpack clustercidr-controller "$machine" "$scratch/$machine"
        docker build --file controller/Dockerfile --build-arg BINARY=prebuilt --platform "linux/${platforms[$machine]}" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag "$tag" "$scratch/$machine"
        docker push "$tag"
        tags+=("$tag")
    done
    docker buildx imagetools create --tag "$image:$version" "${tags[@]}"
    helm push "dist/clustercidr-controller-$version.tgz" "oci://$registry/charts"
    [[ $version != *-* ]] || flags+=(--prerelease)
    gh release create "v$version" "${flags[@]}" dist/*
}

# unpack PROGRAM MACHINE FOLDER
unpack() {
    mkdir -p "$3"
    tar -C "$3" -xzf "dist/$1-v$version-linux-$2.tar.gz" "$1"
}

mkdir -p dist
case ${1-} in
    check) check "${2:?name the tag}" ;;
    binaries) binaries "${2:?name the folder that holds them}" ;;
    chart) chart ;;
    conformance) conformance "${@:2}" ;;
    checksums) checksums ;;
    publish) publish ;;
    *)
        echo "usage: $0 check TAG | binaries FOLDER | chart | conformance [ARGUMENT]... | checksums | publish" >&2
        exit 2
        ;;
esac
