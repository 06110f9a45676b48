apiVersion: ipamcheck/v1
kind: Scenario
name: killed-target
description: A target that was killed comes back with the capacity that it had.
profile: core
verifies: [CORE-08]
sources: [kubernetes/kubernetes#96416]
table:
  ipv4: {range: 10.60.0.0/22}
  ipv6: {range: "fd00:60::/118"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b]}
  - killTarget
  - startTarget
  - fill: {served: 2}
