apiVersion: ipamcheck/v1
kind: Target
name: nvidia-k8s-ipam
description: The CIDRPool controller of Mellanox/nvidia-k8s-ipam, which keeps all blocks in the pool's status.
requires: Its ipam-controller, and its folder deploy/crds.
testedWith: 3ce4a34
profiles: [core, faults, ha] # A CIDRPool has one family, and is a network of its own.
families: [ipv4, ipv6]
features: [replicas]
variables: {binary: null, crds: null}
command:
  - "{{ binary }}"
  - --kubeconfig={{ kubeconfig }}
  - --leader-elect={{ replicas > 1 }}
  - --metrics-bind-address=0
  - --health-probe-bind-address=0
objects:
  - file: "{{ crds }}/nv-ipam.nvidia.com_cidrpools.yaml"
  - file: "{{ crds }}/nv-ipam.nvidia.com_ippools.yaml"
poolObject:
  apiVersion: nv-ipam.nvidia.com/v1alpha1
  kind: CIDRPool
  metadata: {name: "{{ pool.name }}", namespace: kube-system}
  spec: {cidr: "{{ pool.ranges[0] }}", perNodeNetworkPrefix: "{{ pool.maskIPv4 or pool.maskIPv6 }}"}
blocks:
  claims:
    - apiVersion: nv-ipam.nvidia.com/v1alpha1
      kind: CIDRPool
      each: "{{ (object.status.allocations or []) + (object.spec.staticAllocations or []) }}"
      node: "{{ item.nodeName }}"
      cidrs: "{{ item.prefix }}"
  preset:
    - removeWithNode: true
      object:
        apiVersion: nv-ipam.nvidia.com/v1alpha1
        kind: CIDRPool
        metadata: {name: "{{ pool.name }}", namespace: kube-system}
        spec: {staticAllocations: [{nodeName: "{{ node }}", prefix: "{{ blocks | last }}"}]}
