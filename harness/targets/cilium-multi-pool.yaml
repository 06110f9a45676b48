apiVersion: ipamcheck/v1
kind: Target
name: cilium-multi-pool
description: Cilium's operator in multi-pool mode, with each node asking for one address. Written from its docs.
requires: Its cilium-operator-generic, and its folder pkg/k8s/apis/cilium.io/client/crds, up to 1.20.
profiles: [core, faults, ha]
features: [severalBlocks, replicas]
variables: {binary: null, crds: null}
ports: [gops]
command: ["{{ binary }}", --ipam=multi-pool, "--k8s-kubeconfig-path={{ kubeconfig }}", --k8s-namespace=kube-system,
  --identity-allocation-mode=crd, "--operator-api-serve-addr=127.0.0.1:{{ port }}", "--gops-port={{ ports.gops }}"]
objects:
  - file: "{{ crds }}/v2/ciliumnodes.yaml"
  - file: "{{ crds }}/v2alpha1/ciliumpodippools.yaml"
poolObject:
  apiVersion: cilium.io/v2alpha1
  kind: CiliumPodIPPool
  metadata: {name: "{{ pool.name }}"}
  spec: {ipv4: {cidrs: ["{{ pool.ipv4 }}"], maskSize: "{{ pool.maskIPv4 }}"}}
nodeObjects:
  - apiVersion: cilium.io/v2
    kind: CiliumNode
    metadata:
      name: "{{ node }}"
      ownerReferences: [{apiVersion: v1, kind: Node, name: "{{ node }}", uid: "{{ uid }}"}]
    spec: {ipam: {pools: {requested: [{pool: "{{ pool.name if pool else 'default' }}", needed: {ipv4-addrs: 1}}]}}}
blocks:
  claims:
    - apiVersion: cilium.io/v2
      kind: CiliumNode
      each: "{{ object.spec.ipam.pools.allocated }}"
      node: "{{ object.metadata.name }}"
      cidrs: "{{ item.cidrs }}"
  preset:
    - object:
        apiVersion: cilium.io/v2
        kind: CiliumNode
        metadata: {name: "{{ node }}"}
        spec: {ipam: {pools: {allocated: [{pool: "{{ pool.name if pool else 'default' }}", cidrs: "{{ blocks }}"}]}}}
