apiVersion: ipamcheck/v1
kind: Scenario
name: pool-cannot-be-protected
description: No node is served from a pool until its finalizer has been written.
profile: cluster-cidr
verifies: [FIN-01]
pools: []
steps:
  - inject: {name: refusals, fault: {refuse: 500}, resource: pools}
  - addPools: [{name: main, ipv4: 10.60.0.0/23, hostBits: 8}]
  - addNodes: [a]
  - awaitFault: {name: refusals}
  - expect: {nodes: [a], is: unserved, for: 2s}
  - heal: [refusals]
  - expect: {nodes: [a], from: main}
  - expectPool: {name: main, is: protected}
