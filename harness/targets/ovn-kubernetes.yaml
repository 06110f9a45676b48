apiVersion: ipamcheck/v1
kind: Target
name: ovn-kubernetes
description: The cluster manager of ovn-kubernetes, which keeps blocks as JSON in an annotation.
requires: Its ovnkube, and the tools of Open vSwitch and OVN on PATH.
testedWith: 8871cd9
profiles: [core, reconfigure, faults, ha]
families: [ipv4] # Its IPv6 blocks can only be /64s.
features: [multiplePools, replicas]
variables: {binary: null}
command:
  - "{{ binary }}"
  - --init-cluster-manager=replica-{{ replica }}
  - --k8s-kubeconfig={{ kubeconfig }}
  - "--cluster-subnets={% for it in pools %}{{ it.ipv4 }}/{{ it.maskIPv4 }}{{ '' if loop.last else ',' }}{% endfor %}"
  - --k8s-service-cidrs=10.96.0.0/16 # It refuses a pool around its default, 172.16.1.0/24.
  - --ovn-config-namespace=kube-system
  - --cluster-manager-ha-election-lease-duration=15
  - --cluster-manager-ha-election-renew-deadline=10
  - --cluster-manager-ha-election-retry-period=1
blocks:
  claims:
    - apiVersion: v1
      kind: Node
      node: "{{ object.metadata.name }}"
      cidrs: "{{ (object.metadata.annotations['k8s.ovn.org/node-subnets'] | fromjson).default }}"
  preset:
    - object:
        apiVersion: v1
        kind: Node
        metadata:
          name: "{{ node }}"
          annotations: {k8s.ovn.org/node-subnets: '{"default": {{ blocks | tojson }} }'}
