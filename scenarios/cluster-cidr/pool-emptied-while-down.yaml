apiVersion: ipamcheck/v1
kind: Scenario
name: pool-emptied-while-down
description: A deleted pool whose last node left while the target was down goes when the target is back.
profile: cluster-cidr
verifies: [FIN-03]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a], from: main}
  - stopTarget
  - deletePools: [main]
  - deleteNodes: [a]
  - startTarget
  - expectPool: {name: main, is: gone}
