apiVersion: ipamcheck/v1
kind: Scenario
name: address-outside-ranges
description: A Service cannot have an address until a ServiceCIDR covers it.
profile: control-plane
verifies: [CP-04]
sources: ["KEP-1880"]
steps:
  - addServices: [{name: outside, addresses: &wanted [10.98.0.5, "fd00:10:98::5"], refused: true}]
  - addServiceCIDRs:
      - {name: extra, ranges: [10.98.0.0/28, "fd00:10:98::/124"]}
  - addServices: [{name: inside, addresses: *wanted, from: [extra]}]
