apiVersion: ipamcheck/v1
kind: Scenario
name: failed-write-lands-after-relist
description: Neither a new list nor a retry that is plainly refused shows that an earlier write will not land.
profile: faults
verifies: [FAULT-12]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - inject: {name: timeout, fault: {failBeforeLanding: 504}, node: z, times: 1}
  - inject: {name: conflicts, fault: {refuse: 409}, node: z, optional: true}
  - addNodes: [z]
  - awaitFault: {name: timeout}
  - inject: {name: expired, fault: expireWatch, optional: true}
  - awaitFault: {name: expired}
  - addNodes: {count: 4, prefix: rival}
  - expect: {nodes: [bystander], is: unchanged, for: 3s}
  - heal: [conflicts, timeout]
  - expect: {nodes: ["rival-*", z], atLeast: 1}
  - expect: {nodes: [bystander], is: unchanged}
  - finish
