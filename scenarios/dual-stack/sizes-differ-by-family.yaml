apiVersion: ipamcheck/v1
kind: Scenario
name: sizes-differ-by-family
description: One pool gives each node a /24 and a /64.
profile: dual-stack
verifies: [DUAL-08]
pools:
  - {name: dual, ipv4: 10.60.0.0/22, ipv6: "fd00:60::/62", hostBits: 8, hostBitsIPv6: 64}
steps:
  - fill: {served: 4, from: dual}
