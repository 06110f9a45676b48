apiVersion: ipamcheck/v1
kind: Scenario
name: silent-watch
description: A watch that has fallen silent is given up, and a list brings what it kept back.
profile: operations
verifies: [OPS-07]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a]}
  - inject: {name: silence, fault: stallWatch}
  - addNodes: [b]
  - expect: {nodes: [b]}
  - expectEndpoint: {path: /readyz}
