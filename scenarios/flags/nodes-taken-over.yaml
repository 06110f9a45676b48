apiVersion: ipamcheck/v1
kind: Scenario
name: nodes-taken-over
description: Nodes as kube-controller-manager leaves them, with blocks and nothing else, are adopted.
profile: flags
verifies: [FLAG-04]
sources: [KEP-2593]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8, viaFlags: true}
steps:
  - addNodes: {names: [a], blocks: [10.60.0.0/24]}
  - addNodes: {names: [b], blocks: [10.60.2.0/24]}
  - startTarget
  - fill: {served: 2, from: main}
  - expect: {nodes: [a, b], is: unchanged}
  - deleteNodes: [a]
  - fill: {served: 1, from: main}
