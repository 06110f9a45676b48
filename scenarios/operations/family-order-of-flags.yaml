apiVersion: ipamcheck/v1
kind: Scenario
name: family-order-of-flags
description: The order of the Service ranges counts, unless --cluster-cidr has one of its own.
profile: operations
verifies: [OPS-04]
table:
  services: {viaFlags: false, first: "fd00:60::/120"}
  cluster-cidr: {viaFlags: true, first: 10.60.0.0/24}
pools:
  - {name: main, ipv4: 10.60.0.0/23, ipv6: "fd00:60::/119", hostBits: 8, viaFlags: $viaFlags}
serviceRanges: ["fd00:70::/112", 10.70.0.0/16]
steps:
  - addNodes: [a]
  - expectObjects: {apiVersion: v1, kind: Node, name: a, live: 1, match: {spec: {podCIDR: $first}}}
