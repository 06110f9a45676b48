apiVersion: ipamcheck/v1
kind: Scenario
name: family-removed
description: When IPv6 is taken away, the target lives with the dual-stack nodes that are left.
profile: dual-stack
verifies: [DUAL-06]
sources: [kubernetes/kubernetes#102698]
pools:
  - {name: dual, ipv4: 10.60.0.0/22, ipv6: "fd00:60::/118", hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b], from: dual}
  - setPools:
      - {name: single, ipv4: 10.60.0.0/22, hostBits: 8}
  - expect: {nodes: [a, b], is: unchanged}
  - deleteNodes: [a]
  - fill: {served: 3, from: single}
