apiVersion: ipamcheck/v1
kind: Scenario
name: story-more-addresses
description: A cluster outgrows its range, and its operator adds another without a restart.
profile: cluster-cidr
verifies: [POOL-01]
sources: [KEP-2593]
pools:
  - {name: original, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - fill: {served: 2, from: original}
  - addPools:
      - {name: extra, ipv4: 10.61.0.0/22, hostBits: 8}
  - fill: {served: 4, from: extra}
