apiVersion: ipamcheck/v1
kind: Scenario
name: large-service-cidr
description: A dual-stack ServiceCIDR with a /64 gives out addresses, even from its far end.
profile: control-plane
verifies: [CP-06]
sources: ["KEP-1880"]
steps:
  - fillServices: {atLeast: 1}
  - addServiceCIDRs:
      - {name: large, ranges: [10.97.0.0/16, "fd00:10:97::/64"]}
  - addServices:
      - {name: any, from: [large]}
      - {name: far, addresses: [10.97.255.254, "fd00:10:97:0:ffff:ffff:ffff:fff0"], from: [large]}
  - expectIPAddresses
