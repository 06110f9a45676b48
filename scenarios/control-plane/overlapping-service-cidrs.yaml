apiVersion: ipamcheck/v1
kind: Scenario
name: overlapping-service-cidrs
description: An address that lies in two ServiceCIDRs goes to one Service.
profile: control-plane
verifies: [CP-03]
sources: ["KEP-1880"]
steps:
  - fillServices: {atLeast: 1}
  - addServiceCIDRs:
      - {name: outer, ranges: [10.97.0.0/28, "fd00:10:97::/124"]}
      - {name: inner, ranges: [10.97.0.0/29, "fd00:10:97::/125"]}
  - fillServices: {atLeast: 14, from: [outer]}
  - expectIPAddresses
