apiVersion: ipamcheck/v1
kind: Target
name: block-objects
description: Runs on each node, greets a cloud, and keeps each block in an object that the Node owns.
profiles: [core]
variables: {binary: target/debug/ipamcheck-look-alike}
companions:
  - {name: cloud, command: ["{{ binary }}", "--cloud-port={{ ports.cloud }}"], ports: [cloud]}
nodeCommand:
  - "{{ binary }}"
  - --ipam=block-objects
  - --node={{ node }}
  - --cloud-port={{ ports.cloud }}
  - --k8s-kubeconfig-path={{ kubeconfig }}
  - --cluster-pool-ipv4-cidr={{ pool.ipv4 }}
  - --cluster-pool-ipv4-mask-size={{ pool.maskIPv4 }}
garbageCollector: true
quiet: 500ms
objects:
  - file: kinds.yaml
blocks:
  claims:
    - {apiVersion: mutants.example.com/v1, kind: Affinity, node: "{{ object.spec.node }}", cidrs: "{{ object.spec.cidr }}"}
  preset:
    - eachBlock: true
      object:
        apiVersion: mutants.example.com/v1
        kind: Affinity
        metadata:
          name: "{{ node }}-{{ block | dashed }}"
          namespace: kube-system
          ownerReferences: [{apiVersion: v1, kind: Node, name: "{{ node }}", uid: "{{ uid }}"}]
        spec: {node: "{{ node }}", nodeUID: "{{ uid }}", cidr: "{{ block }}"}
