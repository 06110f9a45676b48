apiVersion: ipamcheck/v1
kind: Scenario
name: service-cidr-deleted
description: Services may still live in a terminating ServiceCIDR, so its range is free only once it is gone.
profile: service-cidr
verifies: [SVC-02]
sources: [KEP-1880]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addServiceCIDRs:
      - {name: extra, ranges: [10.60.1.0/24], finalizers: [example.com/drain]}
  - deleteServiceCIDRs: [extra]
  - fill: {served: 1}
  - finalizeServiceCIDRs: [extra]
  - fill: {served: 1}
