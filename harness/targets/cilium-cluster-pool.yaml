apiVersion: ipamcheck/v1
kind: Target
name: cilium-cluster-pool
description: Cilium's operator in cluster-pool mode, which keeps blocks in each node's CiliumNode. Written from its docs.
requires: Its cilium-operator-generic, and its folder pkg/k8s/apis/cilium.io/client/crds.
profiles: [core, dual-stack, reconfigure, faults, ha]
families: [ipv4, ipv6]
features: [splitHostBits, replicas]
variables: {binary: null, crds: null}
ports: [gops]
command:
  - "{{ binary }}"
  - --ipam=cluster-pool
  - --k8s-kubeconfig-path={{ kubeconfig }}
  - --k8s-namespace=kube-system
  - --identity-allocation-mode=crd
  - --operator-api-serve-addr=127.0.0.1:{{ port }}
  - --gops-port={{ ports.gops }}
  - --enable-ipv4={{ pool.ipv4 is not none }}
  - --enable-ipv6={{ pool.ipv6 is not none }}
  - "{% if pool.ipv4 %}--cluster-pool-ipv4-cidr={{ pool.ipv4 }}{% endif %}"
  - "{% if pool.ipv4 %}--cluster-pool-ipv4-mask-size={{ pool.maskIPv4 }}{% endif %}"
  - "{% if pool.ipv6 %}--cluster-pool-ipv6-cidr={{ pool.ipv6 }}{% endif %}"
  - "{% if pool.ipv6 %}--cluster-pool-ipv6-mask-size={{ pool.maskIPv6 }}{% endif %}"
objects:
  - file: "{{ crds }}/v2/ciliumnodes.yaml"
nodeObjects:
  - apiVersion: cilium.io/v2
    kind: CiliumNode
    metadata:
      name: "{{ node }}"
      ownerReferences: [{apiVersion: v1, kind: Node, name: "{{ node }}", uid: "{{ uid }}"}]
    spec: {ipam: {}}
blocks:
  object: {apiVersion: cilium.io/v2, kind: CiliumNode, path: /spec/ipam/podCIDRs}
  preset:
    - object: {apiVersion: cilium.io/v2, kind: CiliumNode, metadata: {name: "{{ node }}"}, spec: {ipam: {podCIDRs: "{{ blocks }}"}}}
