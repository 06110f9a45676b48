apiVersion: ipamcheck/v1
kind: Scenario
name: renewals-refused
description: A leader that can write nodes, but not its Lease, must have stopped by the time that another leads.
profile: ha
verifies: [HA-05]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
replicas: 2
steps:
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - inject: {name: refusals, fault: {refuse: 500}, node: z, replica: leader}
  - addNodes: [z]
  - awaitFault: {name: refusals}
  - inject: {name: stalled, fault: stallWatch, replica: leader}
  - addNodes: {count: 8, prefix: rival}
  - awaitFault: {name: stalled}
  - inject: {name: renewals, fault: {refuse: 500}, resource: leases, replica: leader, optional: true}
  - expect: {nodes: ["rival-*", z], atLeast: 1}
  - heal: [refusals]
  - expect: {nodes: [bystander], is: unchanged, for: 2s}
  - finish
