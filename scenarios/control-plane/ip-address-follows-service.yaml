apiVersion: ipamcheck/v1
kind: Scenario
name: ip-address-follows-service
description: IPAddresses come and go with their Service, and keep its addresses from any other.
profile: control-plane
verifies: [CP-03]
sources: ["KEP-1880"]
steps:
  - addServiceCIDRs:
      - {name: extra, ranges: [10.97.0.0/28, "fd00:10:97::/124"]}
  - addServices:
      - {name: any}
      - {name: first, addresses: &wanted [10.97.0.5, "fd00:10:97::5"], from: [extra]}
      - {name: second, addresses: *wanted, refused: true}
  - expectIPAddresses
  - deleteServices: [any, first]
  - expectIPAddresses
  - addServices: [{name: second, addresses: *wanted, from: [extra]}]
