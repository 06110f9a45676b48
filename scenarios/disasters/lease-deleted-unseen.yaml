apiVersion: ipamcheck/v1
kind: Scenario
name: lease-deleted-unseen
description: A replica that starts after the Lease is deleted must not take the cluster for a new one.
profile: disasters
verifies: [DIS-01]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
replicas: 2
steps:
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - stopReplica: standby
  - inject: {name: refusals, fault: {refuse: 500}, node: z, replica: leader}
  - addNodes: [z]
  - awaitFault: {name: refusals}
  - inject: {name: stalled, fault: stallWatch, replica: leader}
  - addNodes: {count: 8, prefix: rival}
  - awaitFault: {name: stalled}
  - inject: {name: renewals, fault: {refuse: 500}, resource: leases, replica: leader, optional: true}
  - deleteLease
  - startTarget
  - expect: {nodes: ["rival-*", z], atLeast: 1}
  - heal: [refusals]
  # The old leader may be backing off, and has until its renew deadline.
  - expect: {nodes: [bystander], is: unchanged, for: 10s}
