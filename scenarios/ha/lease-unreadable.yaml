apiVersion: ipamcheck/v1
kind: Scenario
name: lease-unreadable
description: A standby that cannot read the Lease goes on standing by.
profile: ha
verifies: [HA-05]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
replicas: 2
steps:
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - inject: {name: held, fault: holdWrite, node: z, replica: leader}
  - addNodes: [z]
  - awaitFault: {name: held}
  - inject: {name: unreadable, fault: {refuse: 500}, verbs: [get], resource: leases, replica: standby, optional: true}
  - addNodes: {count: 8, prefix: rival}
  - expect: {nodes: [bystander], is: unchanged, for: 5s}
  - heal: [held, unreadable]
  - expect: {nodes: ["rival-*", z], atLeast: 1}
  - expect: {nodes: [bystander], is: unchanged}
  - finish
