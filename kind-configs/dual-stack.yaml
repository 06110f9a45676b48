# A dual-stack cluster in which nothing gives nodes their pod CIDRs.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking:
  ipFamily: dual
  podSubnet: 10.244.0.0/16,fd00:10:244::/56
  # Tiny, so that a scenario can fill it.
  serviceSubnet: 10.96.0.0/27,fd00:10:96::/123
nodes:
  - role: control-plane
  - role: worker
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    controllerManager:
      extraArgs:
        allocate-node-cidrs: "false"
