apiVersion: ipamcheck/v1
kind: Scenario
name: terminating-node
description: A node that a finalizer holds keeps its block until it is gone.
profile: core
verifies: [CORE-06]
sources: [kubernetes/kubernetes#127792]
table:
  ipv4: {range: 10.60.0.0/23}
  ipv6: {range: "fd00:60::/119"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: {names: [leaving], finalizers: [example.com/drain]}
  - addNodes: [staying]
  - expect: {nodes: [leaving, staying]}
  - deleteNodes: [leaving]
  - fill: {served: 0}
  - finalizeNodes: [leaving]
  - fill: {served: 1}
