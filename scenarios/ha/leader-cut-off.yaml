apiVersion: ipamcheck/v1
kind: Scenario
name: leader-cut-off
description: The standby serves while the leader is cut off, and the leader's return does no harm.
profile: ha
verifies: [HA-03]
pools:
  - {name: main, ipv4: 10.60.0.0/21, hostBits: 8}
replicas: 2
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b]}
  - inject: {name: outage, fault: partition, replica: leader}
  - deleteNodes: [a]
  - addNodes: [c, d]
  - expect: {nodes: [c, d], from: main}
  - heal: [outage]
  - fill: {served: 5}
  - finish
