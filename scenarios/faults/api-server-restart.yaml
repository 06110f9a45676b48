apiVersion: ipamcheck/v1
kind: Scenario
name: api-server-restart
description: The target finds its way back to an API server that has restarted.
profile: faults
verifies: [FAULT-08]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b]}
  - expect: {nodes: [a, b], is: unchanged}
  - restartAPIServer
  - deleteNodes: [a]
  - addNodes: [c]
  - expect: {nodes: [c], from: main}
  - fill: {served: 2}
  - finish
