apiVersion: ipamcheck/v1
kind: Scenario
name: pool-replaced-by-wider
description: While a deleted pool drains, its replacement alone serves, and only around the block still held.
profile: cluster-cidr
verifies: [FIN-04, RECONF-01]
sources: [kubernetes/kubernetes#90922]
pools:
  - {name: narrow, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b], from: narrow}
  - deletePools: [narrow]
  - addPools:
      - {name: wide, ipv4: 10.60.0.0/22, hostBits: 9}
  - deleteNodes: [b]
  - fill: {served: 1, from: wide}
