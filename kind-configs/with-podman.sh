#!/usr/bin/env bash
# Runs a command with a podman of its own, on a machine that has root but no container service.
#
# The command gets new network, mount and process namespaces and an empty image store, so the machine's firewall
# stays as it is and every container ends with the command. It cannot reach the network: fetch what it needs first.
# Fails if the kernel settings that a kubelet likes to write have changed by the end.
set -euo pipefail

if (($# < 2)); then
    echo "usage: $0 NODE_IMAGE_ARCHIVE COMMAND [ARGUMENT]..." >&2
    exit 2
fi

kernel_settings() {
    grep . /proc/sys/kernel/{panic,panic_on_oops,keys/root_max*} /proc/sys/vm/{overcommit_memory,panic_on_oom}
}

configure_podman() {
    export CONTAINERS_CONF=$scratch/containers.conf CONTAINERS_STORAGE_CONF=$scratch/storage.conf
    cat >"$CONTAINERS_CONF" <<TOML
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
[network]
network_backend = "netavark"
network_config_dir = "$scratch/networks"
TOML
    cat >"$CONTAINERS_STORAGE_CONF" <<TOML
[storage]
driver = "overlay"
graphroot = "$scratch/storage"
runroot = "/run/containers/storage"
TOML
}

run_inside() {
    # podman keeps its locks and state in these.
    mount -t tmpfs tmpfs /run
    mount -t tmpfs tmpfs /dev/shm
    ip link set lo up
    configure_podman
    trap 'podman rm --all --force --time 0 >/dev/null' EXIT
    IPAMCHECK_NODE_IMAGE=$(podman load --quiet --input "$1" | awk '{ print $NF }')
    export IPAMCHECK_NODE_IMAGE KIND_EXPERIMENTAL_PROVIDER=podman
    TMPDIR=$scratch "${@:2}"
}

if [[ -n ${WITH_PODMAN_SCRATCH-} ]]; then
    scratch=$WITH_PODMAN_SCRATCH
    unset WITH_PODMAN_SCRATCH
    run_inside "$@"
    exit
fi

# kind mounts this folder into every node.
mkdir -p /lib/modules
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
before=$(kernel_settings)
status=0
WITH_PODMAN_SCRATCH=$scratch unshare --net --mount --pid --mount-proc --kill-child "$0" "$@" || status=$?
for logs in "$scratch"/ipamcheck-*/failed-boot-*; do
    [[ -d $logs ]] || continue
    saved=$(mktemp -d)
    mv "$logs" "$saved"
    echo "$0: the logs of a failed boot are now in $saved" >&2
done
if ! diff <(echo "$before") <(kernel_settings) >&2; then
    echo "$0: the machine's kernel settings changed" >&2
    exit 1
fi
exit "$status"
