apiVersion: ipamcheck/v1
kind: Scenario
name: assigned-during-write
description: Another party gives the node a block first, so the one that the target chose is free again.
profile: faults
verifies: [FAULT-04]
sources: [kubernetes/kubernetes#29064]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  # While the placeholder has the first block, the target can only choose the second.
  - addNodes: {names: [placeholder], blocks: [10.60.0.0/24]}
  - startTarget
  - inject: {name: held, fault: holdWrite, node: a}
  - addNodes: [a]
  - awaitFault: {name: held}
  - deleteNodes: [placeholder]
  - updateNodes: {nodes: [a], blocks: [10.60.0.0/24]}
  - heal: [held]
  - expect: {nodes: [a], is: unchanged}
  - fill: {served: 1}
  - finish
