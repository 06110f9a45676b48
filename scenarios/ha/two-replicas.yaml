apiVersion: ipamcheck/v1
kind: Scenario
name: two-replicas
description: Two replicas share out a burst of nodes, and their replacements, as one would.
profile: ha
verifies: [HA-01]
pools:
  - {name: main, ipv4: 10.60.0.0/20, hostBits: 8}
replicas: 2
steps:
  - addNodes: 12
  - expect: {from: main}
  - churn: {nodes: ["node-*"], batch: 4, rounds: 3}
  - fill: {served: 4}
  - finish
