apiVersion: ipamcheck/v1
kind: Scenario
name: deleted-node
description: The block of a deleted node is handed out again.
profile: core
verifies: [CORE-05]
table:
  ipv4: {range: 10.60.0.0/22}
  ipv6: {range: "fd00:60::/118"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b]}
  - deleteNodes: [a]
  - fill: {served: 3}
