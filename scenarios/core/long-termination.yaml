apiVersion: ipamcheck/v1
kind: Scenario
name: long-termination
description: A terminating node's block stays taken for longer than it takes a freed block to come back.
profile: core
verifies: [CORE-06]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: {names: [leaving], finalizers: [example.com/hold]}
  - addNodes: [gone]
  - expect: {nodes: [leaving, gone]}
  - deleteNodes: [leaving]
  - deleteNodes: [gone]
  # However long the target rests a freed block, it has rested that long once this node is served.
  - fill: {served: 1}
  - addNodes: [waiting]
  - expect: {nodes: [waiting], is: unserved, for: 12s}
  - fill: {served: 0}
