apiVersion: ipamcheck/v1
kind: Scenario
name: waiting-node
description: A node that found the pool full gets the next free block, though nothing updates it.
profile: core
verifies: [CORE-04]
sources: [kubernetes/kubernetes#28879]
table:
  ipv4: {range: 10.60.0.0/23}
  ipv6: {range: "fd00:60::/119"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b]}
  - addNodes: [late]
  - expect: {nodes: [late], is: unserved}
  - deleteNodes: [a]
  - expect: {nodes: [late], from: main}
