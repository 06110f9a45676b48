apiVersion: ipamcheck/v1
kind: Scenario
name: deleted-during-write
description: The block that was on its way to a deleted node returns to the pool.
profile: faults
verifies: [FAULT-03]
sources: [kubernetes/kubernetes#117487]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - inject: {name: held, fault: holdWrite, node: a}
  - addNodes: [a]
  - awaitFault: {name: held}
  - deleteNodes: [a]
  - heal: [held]
  - fill: {served: 4}
  - finish
