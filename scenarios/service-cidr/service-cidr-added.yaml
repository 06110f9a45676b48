apiVersion: ipamcheck/v1
kind: Scenario
name: service-cidr-added
description: A dual-stack ServiceCIDR that is added later takes a block from a pool of either family.
profile: service-cidr
verifies: [SVC-01]
sources: [KEP-1880]
table:
  ipv4: {range: 10.60.0.0/22}
  ipv6: {range: "fd00:60::/118"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addServiceCIDRs:
      - {name: extra, ranges: [10.60.1.0/24, "fd00:60::100/120"]}
  - fill: {served: 3, from: main}
