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
  # Replicas go by number here, since both may come to act as the leader.
  - stopReplica: 1
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - startTarget
  - inject: {name: blind, fault: {refuse: 500}, verbs: [get, create, update, patch], resource: leases, replica: 0, optional: true}
  - inject: {name: claim, fault: holdWrite, verbs: [create], resource: leases, replica: 1, optional: true}
  - deleteLease
  - awaitFault: {name: claim}
  - heal: [claim, blind]
  - expect: {nodes: [bystander], is: unchanged, for: 5s}
  # The old leader sees z first. The new one learns of all by a list, in which z comes last.
  - inject: {name: held, fault: holdWrite, node: z, replica: 0, optional: true}
  - inject: {name: cut, fault: cutWatch, replica: 1, optional: true}
  - addNodes: [z]
  - awaitFault: {name: held}
  - addNodes: {count: 4, prefix: rival}
  - inject: {name: expired, fault: expireWatch, replica: 1, optional: true}
  - heal: [cut]
  - expect: {nodes: [bystander], is: unchanged, for: 2s}
  - heal: [held]
  - expect: {nodes: ["rival-*", z], atLeast: 1}
  - expect: {nodes: [bystander], is: unchanged}
