apiVersion: ipamcheck/v1
kind: Scenario
name: large-service-cidr
description: A dual-stack ServiceCIDR with a /64 gives out addresses, even from its far end.
profile: control-plane
verifies: [CP-06]
sources: ["KEP-1880", "kubernetes/kubernetes#138374"]
steps:
  - fillServices: {atLeast: 1}
  - addServiceCIDRs:
      - {name: large, ranges: [10.97.0.0/16, "fd00:10:97::/64"]}
  - addServices:
      - {name: far, addresses: [10.97.255.254, "fd00:10:97:0:ffff:ffff:ffff:fff0"], from: [large]}
  # Addresses are drawn at random, so a fault in one half of the range takes many draws to show for certain.
  - addServices:
      - {name: any-1, from: [large]}
      - {name: any-2, from: [large]}
      - {name: any-3, from: [large]}
      - {name: any-4, from: [large]}
      - {name: any-5, from: [large]}
      - {name: any-6, from: [large]}
      - {name: any-7, from: [large]}
      - {name: any-8, from: [large]}
      - {name: any-9, from: [large]}
      - {name: any-10, from: [large]}
      - {name: any-11, from: [large]}
      - {name: any-12, from: [large]}
      - {name: any-13, from: [large]}
      - {name: any-14, from: [large]}
      - {name: any-15, from: [large]}
      - {name: any-16, from: [large]}
      - {name: any-17, from: [large]}
      - {name: any-18, from: [large]}
      - {name: any-19, from: [large]}
      - {name: any-20, from: [large]}
      - {name: any-21, from: [large]}
      - {name: any-22, from: [large]}
      - {name: any-23, from: [large]}
      - {name: any-24, from: [large]}
  - expectIPAddresses
