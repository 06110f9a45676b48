apiVersion: ipamcheck/v1
kind: Scenario
name: pool-after-start
description: A pool object that comes while the target runs serves the next node.
profile: core
verifies: [CORE-23]
sources: [cilium/cilium#45980]
pools:
  - {name: first, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a], from: first}
  - deleteNodes: [a]
  - setPools: [{name: later, ipv4: 10.61.0.0/23, hostBits: 8}]
  - addNodes: [b]
  - expect: {nodes: [b], from: later}
