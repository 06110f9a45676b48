apiVersion: ipamcheck/v1
kind: Scenario
name: more-service-addresses
description: A cluster that has run out of Service addresses gets more from a new ServiceCIDR.
profile: control-plane
verifies: [CP-02]
sources: ["KEP-1880"]
steps:
  - fillServices: {atLeast: 1}
  - addServices: [{name: late, refused: true}]
  - addServiceCIDRs:
      - {name: extra, ranges: [10.97.0.0/28, "fd00:10:97::/124"]}
  - fillServices: {atLeast: 14, from: [extra]}
