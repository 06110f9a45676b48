apiVersion: ipamcheck/v1
kind: Scenario
name: pool-in-use-is-protected
description: A pool has its finalizer by the time that its first node has a block.
profile: cluster-cidr
verifies: [FIN-01]
pools: []
steps:
  - addPools:
      - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
  - addNodes: [a]
  - expect: {nodes: [a], from: main}
  - expectPool: {name: main, is: protected}
