apiVersion: ipamcheck/v1
kind: Target
name: json-annotation
description: Keeps blocks as JSON in an annotation of the node.
profiles: [core, reconfigure, faults]
variables: {binary: target/debug/ipamcheck-look-alike}
command:
  - "{{ binary }}"
  - --ipam=json-annotation
  - --k8s-kubeconfig-path={{ kubeconfig }}
  - --cluster-pool-ipv4-cidr={{ pool.ipv4 }}
  - --cluster-pool-ipv4-mask-size={{ pool.maskIPv4 }}
quiet: 500ms
objects:
  - file: kinds.yaml
blocks:
  claims:
    - apiVersion: v1
      kind: Node
      node: "{{ object.metadata.name }}"
      cidrs: "{{ (object.metadata.annotations['mutants.example.com/subnets'] | fromjson).default }}"
  preset:
    - object:
        apiVersion: v1
        kind: Node
        metadata:
          name: "{{ node }}"
          annotations: {mutants.example.com/subnets: '{"default": {{ blocks | tojson }} }'}
