apiVersion: ipamcheck/v1
kind: Scenario
name: first-come-first-served
description: Waiting nodes keep their place when they change, and one that is being deleted has none.
profile: operations
verifies: [OPS-03]
pools:
  - {name: main, ipv4: 10.60.0.0/24, hostBits: 8}
steps:
  - addNodes: [holder]
  - expect: {nodes: [holder]}
  - addNodes: {names: [leaving], finalizers: [example.com/hold]}
  - addNodes: [z, a]
  - deleteNodes: [leaving]
  - updateNodes: {nodes: [z], labels: {rack: one}}
  - expectEndpoint: {path: /metrics, lines: [clustercidr_waiting_nodes 2]}
  - deleteNodes: [holder]
  - expect: {nodes: [z]}
