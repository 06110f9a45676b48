apiVersion: ipamcheck/v1
kind: Scenario
name: new-node
description: A new node is served, though nothing ever updates it.
profile: core
verifies: [CORE-01]
table:
  ipv4: {range: 10.60.0.0/22}
  ipv6: {range: "fd00:60::/118"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a], from: main}
