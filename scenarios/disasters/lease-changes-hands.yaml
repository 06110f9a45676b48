apiVersion: ipamcheck/v1
kind: Scenario
name: lease-changes-hands
description: A leader whose term has yet to run out finds that its Lease has another holder.
profile: disasters
verifies: [DIS-01]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
replicas: 2
steps:
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  # If both lead, one has a write of the last block under way, while the other is driven to give it to a rival.
  - inject: {name: held, fault: holdWrite, node: z, replica: leader, optional: true}
  - inject: {name: conflicts, fault: {refuse: 409}, node: z, replica: standby, optional: true}
  - inject: {name: blind, fault: {refuse: 500}, verbs: [get, create, update, patch], resource: leases, replica: leader, optional: true}
  - inject: {name: claim, fault: holdWrite, verbs: [create], resource: leases, replica: standby, optional: true}
  - deleteLease
  - awaitFault: {name: claim}
  - heal: [claim, blind]
  - addNodes: [z]
  - expect: {nodes: [bystander], is: unchanged, for: 5s}
  - addNodes: {count: 4, prefix: rival}
  - expect: {nodes: [bystander], is: unchanged, for: 2s}
  - heal: [held, conflicts]
  - expect: {nodes: ["rival-*", z], atLeast: 1}
  - expect: {nodes: [bystander], is: unchanged}
