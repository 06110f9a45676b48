apiVersion: ipamcheck/v1
kind: Scenario
name: rivals-by-name
description: Each known allocator counts as a rival, but not for the blocks that it gave out before the target came.
profile: operations
verifies: [OPS-08]
table:
  node-ipam: {manager: node-ipam-controller}
  k3s: {manager: k3s}
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8, labels: {zone: east}}
steps:
  - addNodes: [earlier, later]
  - patch:
      <<: &node {apiVersion: v1, kind: Node, manager: $manager}
      name: earlier
      merge: {spec: {podCIDR: 10.60.0.0/24, podCIDRs: [10.60.0.0/24]}}
  - startTarget
  - expectEndpoint: {path: /readyz}
  - patch: {<<: *node, name: later, merge: {spec: {podCIDR: 10.60.1.0/24, podCIDRs: [10.60.1.0/24]}}}
  - expectEndpoint: {path: /readyz, status: 503, mentions: [$manager]}
  - deletePools: [main]
  - expectEndpoint: {path: /readyz}
