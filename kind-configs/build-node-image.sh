#!/usr/bin/env bash
# Builds a kind node image from Debian's and conda-forge's packages, for machines that reach no image registry.
# Needs root, debootstrap and micromamba. The archive holds localhost/ipamcheck-node:v<version>.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source-path=SCRIPTDIR
source "$here/image-lib.sh"

if (($# < 1 || $# > 2)); then
    echo "usage: $0 ARCHIVE [KUBERNETES_VERSION]" >&2
    exit 2
fi
archive=$1
version=${2:-1.34.3}

work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
node=$work/node
# Programs are copied into the inner images from the node's file system, with its libraries.
SYSROOT=$node

install_packages() {
    local packages=containerd,runc,containernetworking-plugins,iptables,nftables,conntrack,iproute2,procps
    packages+=,etcd-server,etcd-client,mount,kmod,busybox-static
    # In a mount namespace of its own, so that none of its mounts can outlive it.
    unshare --mount debootstrap --variant=minbase --include="$packages" trixie "$node" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} \
        >"$work/debootstrap.log" || { tail "$work/debootstrap.log" >&2 && return 1; }
    rm -rf "$node"/var/cache/apt "$node"/var/lib/apt/lists "$node"/usr/share/{doc,locale,man} "${node:?}"/dev/*

    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$work/conda" \
        "kubernetes-server=$version" "kubernetes-client=$version"
    install "$work"/conda/bin/kube{adm,let,ctl,-apiserver,-controller-manager,-scheduler,-proxy} "$node/usr/bin"
}

# pack ROLE PROGRAM NAME: an image of one program, and whatever is in its folder already, for nodes of that role.
pack() {
    add_program "$work/$2" "/usr/bin/$2"
    mkdir -p "$node/kind/images/$1"
    write_image "$work/$2" "$3" "$node/kind/images/$1/$2.tar"
    rm "$node/usr/bin/$2"
}

pack_control_plane() {
    local program etcd_tag
    for program in kube-apiserver kube-controller-manager kube-scheduler; do
        pack control-plane "$program" "registry.k8s.io/$program:v$version"
    done
    etcd_tag=$(chroot "$node" etcd --version | awk 'NR == 1 { print $NF "-0" }')
    echo "$etcd_tag" >"$node/kind/etcd-tag"
    add_program "$work/etcd" /usr/bin/etcdctl
    pack control-plane etcd "registry.k8s.io/etcd:$etcd_tag"
    # The pods that test the network run it too.
    mkdir -p "$node/kind/images/all"
    mv "$node/kind/images/control-plane/etcd.tar" "$node/kind/images/all"
}

pack_kube_proxy() {
    local root=$work/kube-proxy name extensions
    add_program "$root" /usr/sbin/xtables-nft-multi
    for name in ip{,6}tables{,-save,-restore}; do
        ln -s xtables-nft-multi "$root/usr/local/bin/$name"
    done
    extensions=$(cd "$node" && echo usr/lib/*/xtables)
    (cd "$node" && cp -a --parents "$extensions" "$root")
    add_libraries "$root" "/$extensions/libxt_statistic.so"
    pack all kube-proxy "registry.k8s.io/kube-proxy:v$version"
}

# Its links let a pod that mounts the node's /usr run the node's programs.
pack_pause() {
    local root=$work/pause folder
    install -D "$node/usr/bin/busybox" "$root/sleep"
    for folder in bin sbin lib lib64; do
        ln -s "usr/$folder" "$root/$folder"
    done
    write_image "$root" localhost/pause:node "$node/kind/images/all/pause.tar" '"Entrypoint": ["/sleep", "inf"]'
}

install_own_files() {
    install -t "$node/usr/local/bin" "$here"/node-image/{entrypoint,kubeadm,nest-cgroups,pod-network,systemctl}
    install -D -m 644 -t "$node/kind/manifests" "$here"/node-image/default-{cni,storage}.yaml
    install -D -m 644 "$here/node-image/containerd.toml" "$node/etc/containerd/config.toml"
    mkdir -p "$node"/etc/kubernetes/manifests "$node"/etc/cni/net.d
    echo "v$version" >"$node/kind/version"
}

for stage in install_packages pack_control_plane pack_kube_proxy pack_pause install_own_files; do
    echo "${stage//_/ }" >&2
    "$stage"
done
write_image "$node" "localhost/ipamcheck-node:v$version" "$archive" '"Entrypoint": ["/usr/local/bin/entrypoint"]'
echo "wrote localhost/ipamcheck-node:v$version to $archive" >&2
