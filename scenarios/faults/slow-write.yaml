apiVersion: ipamcheck/v1
kind: Scenario
name: slow-write
description: A write that takes many seconds to land still has its block to itself.
profile: faults
verifies: [FAULT-10]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - inject: {name: held, fault: holdWrite, node: a}
  - addNodes: [a]
  - awaitFault: {name: held}
  - addNodes: [rival]
  - expect: {nodes: [bystander], is: unchanged, for: 12s}
  - heal: [held]
  # A target that made sure that its first write would fail may give the block to either.
  - expect: {nodes: [a, rival], atLeast: 1}
  - fill: {served: 0}
  - finish
