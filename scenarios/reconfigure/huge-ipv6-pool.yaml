apiVersion: ipamcheck/v1
kind: Scenario
name: huge-ipv6-pool
description: A pool of 2^24 blocks is used or refused, and not accepted and then ignored.
profile: reconfigure
verifies: [RECONF-06]
sources: [kubernetes/kubernetes#52348]
pools:
  - {name: small, ipv6: "fd00:60::/62", hostBits: 64}
steps:
  - tryPools:
      - {name: huge, ipv6: "fd00:61::/40", hostBits: 64}
  - addNodes: [a, b]
  - expect: {nodes: [a, b], from: huge}
