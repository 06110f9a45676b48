apiVersion: ipamcheck/v1
kind: Scenario
name: sweep-pool
description: A full pool gives way to one that a node waits for.
profile: faults
verifies: [FAULT-16]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [x, y]
  - expect: {from: main}
  - addNodes: [z]
  - sweep: {resources: [pools]}
  - setPools: [{name: later, ipv4: 10.61.0.0/23, hostBits: 8}]
  - expect: {nodes: [z], from: later}
