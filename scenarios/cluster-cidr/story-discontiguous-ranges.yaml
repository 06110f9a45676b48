apiVersion: ipamcheck/v1
kind: Scenario
name: story-discontiguous-ranges
description: A cluster is pieced together from the gaps in a crowded network.
profile: cluster-cidr
verifies: [POOL-02]
sources: [KEP-2593]
pools:
  - {name: first, ipv4: 10.60.0.0/23, hostBits: 8}
  - {name: second, ipv4: 10.70.4.0/24, hostBits: 8}
  - {name: third, ipv4: 100.64.8.0/23, hostBits: 8}
steps:
  - fill: {served: 5, from: [first, second, third]}
