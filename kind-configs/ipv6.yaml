# An IPv6 cluster in which nothing gives nodes their pod CIDRs.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking:
  ipFamily: ipv6
  podSubnet: fd00:10:244::/56
  # Tiny, so that a scenario can fill it.
  serviceSubnet: fd00:10:96::/123
nodes:
  - role: control-plane
  - role: worker
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    controllerManager:
      extraArgs:
        allocate-node-cidrs: "false"
