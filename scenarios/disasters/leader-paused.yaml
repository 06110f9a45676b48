apiVersion: ipamcheck/v1
kind: Scenario
name: leader-paused
description: A leader that slept through its lease must not retry a write whose block has since gone to a rival.
profile: disasters
verifies: [HA-04]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
replicas: 2
steps:
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - inject: {name: refusals, fault: {refuse: 500}, node: z, replica: leader}
  - addNodes: [z]
  - awaitFault: {name: refusals}
  # Without the stall, it would be luck whether the leader first retries or first hears of its successor.
  - inject: {name: stalled, fault: stallWatch, replica: leader}
  - addNodes: {count: 8, prefix: rival}
  - awaitFault: {name: stalled}
  - pauseReplica: leader
  - expect: {nodes: ["rival-*", z], atLeast: 1}
  - heal: [refusals]
  - resumeReplicas
  - expect: {nodes: [bystander], is: unchanged, for: 1s}
