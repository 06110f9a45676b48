apiVersion: ipamcheck/v1
kind: Scenario
name: slow-successor
description: A dead leader's write lands while the first write of its successor, which might shut it out, is held up.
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
  - inject: {name: slow, fault: holdWrite, replica: standby, times: 1}
  - killReplica: leader
  - awaitFault: {name: slow}
  - addNodes: {count: 4, prefix: rival}
  - expect: {nodes: [bystander], is: unchanged, for: 2s}
  - heal: [held]
  - heal: [slow]
  - expect: {nodes: ["rival-*", z], atLeast: 1}
  - expect: {nodes: [bystander], is: unchanged}
