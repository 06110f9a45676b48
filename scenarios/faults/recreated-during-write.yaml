apiVersion: ipamcheck/v1
kind: Scenario
name: recreated-during-write
description: A write for a deleted node may land on its namesake, so its block cannot go to a rival.
profile: faults
verifies: [FAULT-03]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - inject: {name: held, fault: holdWrite, node: a}
  - addNodes: [a]
  - awaitFault: {name: held}
  - deleteNodes: [a]
  - addNodes: [rival, a]
  - expect: {nodes: [bystander], is: unchanged}
  - heal: [held]
  - deleteNodes: [bystander]
  - updateNodes: {nodes: [rival]} # serving it unprompted is for CORE-04 to judge
  - expect: {nodes: [a, rival], from: main}
  - fill: {served: 0}
