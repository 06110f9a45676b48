apiVersion: ipamcheck/v1
kind: Scenario
name: deleted-pool-goes
description: A deleted pool goes when its last node does.
profile: cluster-cidr
verifies: [FIN-03]
sources: [kubernetes/kubernetes#115290]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a], from: main}
  - deletePools: [main]
  - expectPool: {name: main, is: terminating}
  - deleteNodes: [a]
  - expectPool: {name: main, is: gone}
