apiVersion: ipamcheck/v1
kind: Scenario
name: recreated-node
description: A node that reuses a name is served, and its predecessor's block is not lost.
profile: core
verifies: [CORE-10]
table:
  ipv4: {range: 10.60.0.0/22}
  ipv6: {range: "fd00:60::/118"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a]}
  - deleteNodes: [a]
  - addNodes: [a]
  - expect: {nodes: [a], from: main}
  - fill: {served: 3}
