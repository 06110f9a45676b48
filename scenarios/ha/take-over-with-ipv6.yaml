apiVersion: ipamcheck/v1
kind: Scenario
name: take-over-with-ipv6
description: The standby takes over, and knows the held blocks of every family.
profile: ha
verifies: [HA-02]
table:
  ipv6: {pool: {name: main, ipv6: "fd00:60::/62", hostBits: 64}}
  dual-stack: {pool: {name: main, ipv4: 10.60.0.0/21, ipv6: "fd00:60::/118", hostBits: 8}}
pools: [$pool]
replicas: 2
steps:
  - addNodes: [a, b, c]
  - expect: {nodes: [a, b, c]}
  - killReplica: leader
  - deleteNodes: [b]
  - fill: {served: 2, from: main}
  - finish
