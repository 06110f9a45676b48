apiVersion: ipamcheck/v1
kind: Scenario
name: pool-removed-by-force
description: A pool that is forced out serves no more, and its successor steps around its node.
profile: cluster-cidr
verifies: [FIN-06]
pools:
  - {name: forced, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a], from: forced}
  - deletePools: [forced]
  - stripPools: [forced]
  - fill: {served: 0}
  - addPools:
      - {name: successor, ipv4: 10.60.0.0/22, hostBits: 8}
  - fill: {served: 3, from: successor}
