apiVersion: ipamcheck/v1
kind: Scenario
name: rival-allocator
description: A block from another allocator stops the pool that it lies in. One from a person does not.
profile: operations
verifies: [OPS-08]
pools:
  - {name: east, ipv4: 10.60.0.0/22, hostBits: 8, labels: {zone: east}}
  - {name: west, ipv4: 10.61.0.0/22, hostBits: 8, labels: {zone: west}}
steps:
  - addNodes: [by-hand, by-rival]
  - patch:
      <<: &node {apiVersion: v1, kind: Node}
      name: by-hand
      manager: kubectl-patch
      merge: {metadata: {labels: {zone: east}}, spec: {podCIDR: 10.60.0.0/24, podCIDRs: [10.60.0.0/24]}}
  - addNodes: {names: [before], labels: {zone: west}}
  - expectObjects: {<<: *node, name: before, live: 1, match: {spec: {podCIDR: 10.61.0.0/24}}}
  - expectEndpoint: {path: /readyz}
  - patch:
      <<: *node
      name: by-rival
      manager: kube-controller-manager
      merge: {metadata: {labels: {zone: east}}, spec: {podCIDR: 10.60.1.0/24, podCIDRs: [10.60.1.0/24]}}
  - expectEndpoint: {path: /readyz, status: 503, mentions: [kube-controller-manager serves nodes, ClusterCIDR east]}
  - addNodes: {names: [elsewhere], labels: {zone: west}}
  - expectObjects: {<<: *node, name: elsewhere, live: 1, match: {spec: {podCIDR: 10.61.1.0/24}}}
  - addNodes: {names: [a], labels: {zone: east}}
  - expect: {nodes: [a], is: unserved, for: 20s}
  - expect: {nodes: [a], from: east}
  - expectEndpoint: {path: /readyz}
