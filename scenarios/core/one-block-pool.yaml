apiVersion: ipamcheck/v1
kind: Scenario
name: one-block-pool
description: A pool that is a single block serves one node at a time.
profile: core
verifies: [CORE-14]
table:
  ipv4: {range: 10.60.0.0/24}
  ipv6: {range: "fd00:60::/120"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a], from: main}
  - deleteNodes: [a]
  - fill: {served: 1}
