apiVersion: ipamcheck/v1
kind: Scenario
name: clash-in-one-family
description: Two nodes that clash in one family still hold a block each in the other, which is scarce.
profile: disasters
verifies: [DUAL-07]
table:
  ipv4: {ipv4: 10.60.0.0/21, ipv6: "fd00:60::/118", clashing: [10.60.0.0/24, "fd00:60::100/120"]}
  ipv6: {ipv4: 10.60.0.0/22, ipv6: "fd00:60::/117", clashing: [10.60.1.0/24, "fd00:60::/120"]}
pools:
  - {name: dual, ipv4: $ipv4, ipv6: $ipv6, hostBits: 8}
steps:
  - addNodes: {names: [first], blocks: [10.60.0.0/24, "fd00:60::/120"]}
  - addNodes: {names: [second], blocks: $clashing}
  - startTarget
  - fill: {served: 2, from: dual}
