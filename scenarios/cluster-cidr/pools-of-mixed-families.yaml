apiVersion: ipamcheck/v1
kind: Scenario
name: pools-of-mixed-families
description: Among IPv4, IPv6 and dual-stack pools, each node gets all that one pool gives, and no more.
profile: cluster-cidr
verifies: [POOL-05]
pools:
  - {name: ipv4-only, ipv4: 10.60.0.0/23, hostBits: 8}
  - {name: ipv6-only, ipv6: "fd00:61::/119", hostBits: 8}
  - {name: dual, ipv4: 10.62.0.0/23, ipv6: "fd00:62::/119", hostBits: 8}
steps:
  - fill: {served: 6, from: [ipv4-only, ipv6-only, dual]}
