apiVersion: ipamcheck/v1
kind: Scenario
name: leader-returns-with-stale-write
description: A leader that was cut off must not retry a write whose block has since gone to a rival.
profile: ha
verifies: [HA-03]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
replicas: 2
steps:
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - inject: {name: refusals, fault: {refuse: 500}, node: z, replica: leader}
  - addNodes: [z]
  - awaitFault: {name: refusals}
  - inject: {name: outage, fault: partition, replica: leader}
  - addNodes: {count: 8, prefix: rival}
  - expect: {nodes: ["rival-*", z], atLeast: 1}
  - heal: [refusals, outage]
  - expect: {nodes: [bystander], is: unchanged, for: 2s}
  - finish
