apiVersion: ipamcheck/v1
kind: Scenario
name: both-families
description: Every node gets a block of each family. Blocks cannot be added later, so that takes one write.
profile: dual-stack
verifies: [DUAL-01]
pools:
  - {name: dual, ipv4: 10.60.0.0/22, ipv6: "fd00:60::/118", hostBits: 8}
steps:
  - fill: {served: 4, from: dual}
