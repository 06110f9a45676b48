apiVersion: ipamcheck/v1
kind: Scenario
name: sweep-reuse
description: A node terminates and is gone, and its block goes to a node that waits.
profile: faults
verifies: [FAULT-16]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: {names: [x], finalizers: [example.com/drain]}
  - addNodes: [y]
  - expect: {from: main}
  - addNodes: [z]
  - sweep: {resources: [nodes, blocks]}
  - deleteNodes: [x]
  - finalizeNodes: [x]
  - expect: {from: main}
