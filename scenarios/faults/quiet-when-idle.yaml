apiVersion: ipamcheck/v1
kind: Scenario
name: quiet-when-idle
description: With nothing left to do, not even for a node that vanished mid-write, the target falls silent.
profile: faults
verifies: [FAULT-09]
sources: [kubernetes/kubernetes#117487]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a]}
  - inject: {name: held, fault: holdWrite, node: gone}
  - addNodes: [gone]
  - awaitFault: {name: held}
  - deleteNodes: [gone]
  - heal: [held]
  - expect: {nodes: [a], is: unchanged}
  - expectRequests: {for: 3s, atMost: 2}
