apiVersion: ipamcheck/v1
kind: Scenario
name: changes-while-down
description: Nodes that came and went while the target was down are served and freed.
profile: core
verifies: [CORE-09]
table:
  ipv4: {range: 10.60.0.0/22}
  ipv6: {range: "fd00:60::/118"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: [a, b, c, d]
  - expect: {nodes: [a, b, c, d]}
  - stopTarget
  - deleteNodes: [a, c]
  - addNodes: [e]
  - startTarget
  - expect: {nodes: [e], from: main}
  - fill: {served: 1}
