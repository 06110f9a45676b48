apiVersion: ipamcheck/v1
kind: Scenario
name: waiting-nodes-list-first
description: A starting target learns of every held block before it serves the nodes that sort first.
profile: core
verifies: [CORE-08]
sources: [kubernetes/kubernetes#29058, cilium/cilium#21482]
table:
  ipv4: {range: 10.60.0.0/21}
  ipv6: {range: "fd00:60::/117"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: [z1, z2, z3, z4]
  - expect: {nodes: ["z*"]}
  - stopTarget
  - addNodes: [a1, a2, a3, a4]
  - startTarget
  - expect: {nodes: ["a*"], from: main}
  - fill: {served: 0}
