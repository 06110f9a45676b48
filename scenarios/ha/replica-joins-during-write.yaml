apiVersion: ipamcheck/v1
kind: Scenario
name: replica-joins-during-write
description: A replica that has just started cannot know that the last block is on its way to a node.
profile: ha
verifies: [HA-01]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
replicas: 2
steps:
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - stopReplica: standby
  - inject: {name: held, fault: holdWrite, node: z}
  - addNodes: [z]
  - awaitFault: {name: held}
  - addNodes: [rival]
  - startTarget
  - expect: {nodes: [bystander], is: unchanged}
  - heal: [held]
  - deleteNodes: [bystander]
  - updateNodes: {nodes: [rival]} # serving it unprompted is for CORE-04 to judge
  - expect: {nodes: [rival, z], from: main}
  - finish
