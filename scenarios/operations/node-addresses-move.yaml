apiVersion: ipamcheck/v1
kind: Scenario
name: node-addresses-move
description: A node's own address blocks what lies round it, from the kubelet's flag on, and until it changes.
profile: operations
verifies: [OPS-02]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8, labels: {zone: east}}
steps:
  - addNodes: {names: [new], annotations: {alpha.kubernetes.io/provided-node-ip: "10.60.0.5,fd00:70::5"}}
  - addNodes: {names: [host], blocks: [10.61.0.0/24], addresses: [10.60.1.5]}
  - expectObjects: {kind: ClusterCIDR, live: 1, match: {status: {used: 2, nodes: 0}}}
  - addNodes: {names: [a], labels: {zone: east}}
  - expectObjects: {apiVersion: v1, kind: Node, name: a, live: 1, match: {spec: {podCIDR: 10.60.2.0/24}}}
  - updateNodes: {nodes: [host], addresses: [10.70.0.5]}
  - deleteNodes: [new]
  - fill: {served: 3, labels: {zone: east}}
