# shellcheck shell=bash
# Makes container images from folders, with no registry and no container runtime.

# add_libraries ROOT FILE...: copies the shared libraries that the files need, from $SYSROOT or this machine.
add_libraries() {
    local root=$1 library ldd=(ldd)
    shift
    [[ -z ${SYSROOT-} ]] || ldd=(chroot "$SYSROOT" ldd)
    # ldd fails on a static program, and omits the loader of one that needs nothing else. /bin/true brings that in.
    { "${ldd[@]}" /bin/true "$@" 2>/dev/null || true; } | awk '/\(0x/ && $(NF-1) ~ /^\// { print $(NF-1) }' | sort -u |
        while read -r library; do
            install -D "${SYSROOT-}$library" "$root$library"
        done
}

# add_program ROOT FILE [NAME]: copies a program into /usr/local/bin, with its libraries.
add_program() {
    install -D "${SYSROOT-}$2" "$1/usr/local/bin/${3:-${2##*/}}"
    add_libraries "$1" "$2"
}

json_string() {
    local text=${1//\\/\\\\}
    echo "\"${text//\"/\\\"}\""
}

# write_image ROOT NAME ARCHIVE [CONFIG]: writes what `docker load` reads. CONFIG is more JSON fields of the image.
write_image() {
    local root=$1 name=$2 archive=$3 config=${4-} parts layer arch
    parts=$(mktemp -d)
    tar -C "$root" --numeric-owner --owner=0 --group=0 -cf "$parts/layer.tar" .
    layer=$(sha256sum <"$parts/layer.tar")
    arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
    cat >"$parts/config.json" <<JSON
{"architecture": "$arch", "os": "linux",
 "history": [{"created_by": "ipamcheck"}],
 "rootfs": {"type": "layers", "diff_ids": ["sha256:${layer%% *}"]},
 "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]${config:+, $config}}}
JSON
    echo "[{\"Config\": \"config.json\", \"RepoTags\": [$(json_string "$name")], \"Layers\": [\"layer.tar\"]}]" >"$parts/manifest.json"
    tar -C "$parts" -cf "$archive.partial" manifest.json config.json layer.tar
    mv "$archive.partial" "$archive"
    rm -r "$parts"
}
