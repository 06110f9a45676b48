apiVersion: ipamcheck/v1
kind: Scenario
name: deleted-pool-waits-for-last-node
description: A deleted pool stays while any of its nodes does, even one that is terminating.
profile: cluster-cidr
verifies: [FIN-02]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [a]
  - addNodes: {names: [b], finalizers: [example.com/drain]}
  - expect: {nodes: [a, b], from: main}
  - deletePools: [main]
  - deleteNodes: [a, b]
  - expectPool: {name: main, is: terminating}
