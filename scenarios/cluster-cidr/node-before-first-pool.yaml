apiVersion: ipamcheck/v1
kind: Scenario
name: node-before-first-pool
description: A node that came before any pool is served when the first one is created.
profile: cluster-cidr
verifies: [POOL-01]
sources: [kubernetes/kubernetes#115528]
pools: []
steps:
  - addNodes: [early]
  - expect: {nodes: [early], is: unserved}
  - addPools:
      - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
  - expect: {nodes: [early], from: main}
  - fill: {served: 1, from: main}
