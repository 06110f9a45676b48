apiVersion: ipamcheck/v1
kind: Scenario
name: spare-family-stays-usable
description: IPv4 blocks that a dual-stack pool could not pair up are all there for another pool.
profile: cluster-cidr
verifies: [DUAL-02, POOL-03]
pools:
  - {name: dual, ipv4: 10.60.0.0/22, ipv6: "fd00:60::/120", hostBits: 8}
steps:
  - fill: {served: 1, from: dual}
  - addPools:
      - {name: ipv4-only, ipv4: 10.60.0.0/22, hostBits: 8}
  - fill: {served: 3, from: ipv4-only}
