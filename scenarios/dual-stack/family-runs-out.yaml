apiVersion: ipamcheck/v1
kind: Scenario
name: family-runs-out
description: A node gets no block while one family is full, and both once a node has gone.
profile: dual-stack
verifies: [DUAL-02]
table:
  ipv4: {ipv4: 10.60.0.0/23, ipv6: "fd00:60::/118"}
  ipv6: {ipv4: 10.60.0.0/22, ipv6: "fd00:60::/119"}
pools:
  - {name: dual, ipv4: $ipv4, ipv6: $ipv6, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b], from: dual}
  - addNodes: [late]
  - expect: {nodes: [late], is: unserved}
  - deleteNodes: [late]
  - expect: {nodes: [a, b], is: unchanged}
  - deleteNodes: [a, b]
  - fill: {served: 2, from: dual}
