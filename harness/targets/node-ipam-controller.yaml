apiVersion: ipamcheck/v1
kind: Target
name: node-ipam-controller
description: kubernetes-sigs/node-ipam-controller. Name its program and its CRD with --set binary=PATH --set crd=PATH.
profiles: [core, dual-stack, reconfigure, cluster-cidr, order]
families: [ipv4, ipv6]
features: [multiplePools, selectors]
variables:
  binary: null
  crd: null
command:
  - "{{ binary }}"
  - --kubeconfig={{ kubeconfig }}
  - --webserver-bind-address=127.0.0.1:{{ port }}
env:
  IPAM_ENABLE_LEADER_ELECTION: "false"
objects:
  - file: "{{ crd }}"
poolObject:
  apiVersion: networking.x-k8s.io/v1
  kind: ClusterCIDR
  metadata:
    name: "{{ pool.name }}"
  spec:
    perNodeHostBits: "{{ pool.hostBits }}"
    ipv4: "{{ pool.ipv4 }}"
    ipv6: "{{ pool.ipv6 }}"
    nodeSelector: "{{ pool.selector }}"
poolFinalizer: networking.x-k8s.io/cluster-cidr-finalizer
