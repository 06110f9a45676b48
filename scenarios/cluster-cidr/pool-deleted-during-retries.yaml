apiVersion: ipamcheck/v1
kind: Scenario
name: pool-deleted-during-retries
description: A failed write is not tried again once its pool has been deleted.
profile: cluster-cidr
verifies: [FIN-04]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - inject: {name: refusals, fault: {refuse: 500}, node: a}
  - addNodes: [a]
  - awaitFault: {name: refusals}
  - deletePools: [main]
  - expect: {nodes: [bystander], is: unchanged, for: 1s}
  - heal: [refusals]
  - expect: {nodes: [a], is: unserved, for: 2s}
