apiVersion: ipamcheck/v1
kind: Scenario
name: write-outlives-leader
description: A dead leader's write arrives after its successor has handed out the last block.
profile: disasters
verifies: [HA-04]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
replicas: 2
steps:
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - inject: {name: held, fault: holdWrite, node: z, replica: leader}
  - addNodes: [z]
  - awaitFault: {name: held}
  - killReplica: leader
  # So many rivals that the successor is unlikely to pick the same node.
  - addNodes: {count: 8, prefix: rival}
  - expect: {nodes: ["rival-*", z], atLeast: 1}
  - heal: [held]
  - expect: {nodes: [bystander], is: unchanged}
