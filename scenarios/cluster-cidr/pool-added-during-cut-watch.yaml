apiVersion: ipamcheck/v1
kind: Scenario
name: pool-added-during-cut-watch
description: A relist is all that tells the target of a new pool.
profile: cluster-cidr
verifies: [POOL-01]
pools:
  - {name: first, ipv4: 10.60.0.0/24, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a], from: first}
  - inject: {name: cut, fault: cutWatch, resource: pools}
  - awaitFault: {name: cut}
  - addPools: [{name: second, ipv4: 10.61.0.0/23, hostBits: 8}]
  - inject: {name: expired, fault: expireWatch, resource: pools, optional: true}
  - heal: [cut]
  - fill: {served: 2, from: second}
