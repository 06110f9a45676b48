apiVersion: ipamcheck/v1
kind: Scenario
name: deleted-dual-stack-node
description: Deleting a node frees its block in each family.
profile: dual-stack
verifies: [DUAL-03]
pools:
  - {name: dual, ipv4: 10.60.0.0/23, ipv6: "fd00:60::/119", hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b], from: dual}
  - deleteNodes: [a]
  - fill: {served: 1, from: dual}
