apiVersion: ipamcheck/v1
kind: Scenario
name: deleted-pool-waits-for-adopted-node
description: A node that an earlier allocator served from the same range keeps the pool too.
profile: cluster-cidr
verifies: [FIN-08]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: {names: [adopted], blocks: [10.60.2.0/24]}
  - startTarget
  - addNodes: [a]
  - expect: {nodes: [a], from: main}
  - deletePools: [main]
  - deleteNodes: [a]
  - expectPool: {name: main, is: terminating}
  - deleteNodes: [adopted]
  - expectPool: {name: main, is: gone}
