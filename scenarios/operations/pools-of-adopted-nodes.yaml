apiVersion: ipamcheck/v1
kind: Scenario
name: pools-of-adopted-nodes
description: A node counts for the pool that it names if that can be true, else for those that fit it, else for all round it.
profile: operations
verifies: [OPS-01]
pools:
  - {name: small, ipv4: 10.60.0.0/22, hostBits: 8, labels: {size: small}}
  - {name: twin, ipv4: 10.60.0.0/22, hostBits: 8, labels: {size: twin}}
  - {name: wide, ipv4: 10.60.0.0/21, hostBits: 9, labels: {size: wide}}
steps:
  - addNodes: {names: [fits-two], blocks: [10.60.0.0/24]}
  - addNodes: {names: [fits-none], blocks: [10.60.1.0/25]}
  - addNodes: {names: [outside-small], blocks: [10.60.4.0/24]}
  - addNodes: {names: [forged], blocks: [10.60.6.0/23], annotations: {networking.x-k8s.io/cluster-cidr-uid: another}}
  - addNodes: {names: [own], labels: {size: small}}
  - startTarget
  - expectObjects: {kind: ClusterCIDR, name: small, live: 1, match: {status: {nodes: 3, used: 3}}}
  - expectObjects: {kind: ClusterCIDR, name: twin, live: 1, match: {status: {nodes: 2, used: 3}}}
  - expectObjects: {kind: ClusterCIDR, name: wide, live: 1, match: {status: {nodes: 3, used: 4}}}
