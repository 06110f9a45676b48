apiVersion: ipamcheck/v1
kind: Scenario
name: sweep-standby
description: A node gets the last block while a standby looks on.
profile: ha
verifies: [HA-06]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
replicas: 2
steps:
  - addNodes: [y]
  - expect: {from: main}
  - sweep: {pairs: true, resources: [blocks]}
  - addNodes: [z]
  - expect: {from: main}
