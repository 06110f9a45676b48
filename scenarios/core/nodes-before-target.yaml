apiVersion: ipamcheck/v1
kind: Scenario
name: nodes-before-target
description: Nodes that were there before the target are served.
profile: core
verifies: [CORE-02]
table:
  ipv4: {range: 10.60.0.0/22}
  ipv6: {range: "fd00:60::/118"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: [a, b, c]
  - startTarget
  - expect: {nodes: [a, b, c], from: main}
  - fill: {served: 1}
