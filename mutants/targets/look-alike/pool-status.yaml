apiVersion: ipamcheck/v1
kind: Target
name: pool-status
description: Keeps the blocks of all nodes in the status of the pool's object.
profiles: [core, faults]
families: [ipv4, ipv6]
variables: {binary: target/debug/ipamcheck-look-alike}
command: ["{{ binary }}", --ipam=pool-status, "--k8s-kubeconfig-path={{ kubeconfig }}"]
quiet: 500ms
objects:
  - file: kinds.yaml
poolObject:
  apiVersion: mutants.example.com/v1
  kind: GrantTable
  metadata: {name: "{{ pool.name }}", namespace: kube-system}
  spec: {ranges: "{{ pool.ranges }}", maskSize: "{{ pool.maskIPv4 or pool.maskIPv6 }}"}
blocks:
  claims:
    - apiVersion: mutants.example.com/v1
      kind: GrantTable
      each: "{{ (object.status.grants or []) + (object.spec.pinned or []) }}"
      node: "{{ item.node }}"
      cidrs: "{{ item.cidrs }}"
  preset:
    - removeWithNode: true
      object:
        apiVersion: mutants.example.com/v1
        kind: GrantTable
        metadata: {name: "{{ pool.name }}", namespace: kube-system}
        spec: {pinned: [{node: "{{ node }}", cidrs: "{{ blocks }}"}]}
