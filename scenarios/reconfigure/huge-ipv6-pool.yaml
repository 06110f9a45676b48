apiVersion: ipamcheck/v1
kind: Scenario
name: huge-ipv6-pool
description: A pool that grows to 2^24 blocks is used or refused, and not accepted and then ignored.
profile: reconfigure
verifies: [RECONF-06]
sources: [kubernetes/kubernetes#52348]
pools:
  - {name: tiny, ipv6: "fd00:60::/64", hostBits: 64}
steps:
  - addNodes: [a]
  - expect: {nodes: [a], from: tiny}
  - tryPools:
      - {name: huge, ipv6: "fd00:60::/40", hostBits: 64}
  - addNodes: [b, c]
  - expect: {nodes: [b, c], from: huge}
