# An IPv4 cluster in which nothing gives nodes their pod CIDRs.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking:
  ipFamily: ipv4
  podSubnet: 10.244.0.0/16
  # Tiny, so that a scenario can fill it.
  serviceSubnet: 10.96.0.0/27
nodes:
  - role: control-plane
  - role: worker
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    controllerManager:
      extraArgs:
        allocate-node-cidrs: "false"
