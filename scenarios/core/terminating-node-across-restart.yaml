apiVersion: ipamcheck/v1
kind: Scenario
name: terminating-node-across-restart
description: A target that starts while a node is terminating counts that node's block as taken.
profile: core
verifies: [CORE-06, CORE-08]
table:
  ipv4: {range: 10.60.0.0/23}
  ipv6: {range: "fd00:60::/119"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: {names: [leaving], finalizers: [example.com/drain]}
  - expect: {nodes: [leaving]}
  - stopTarget
  - deleteNodes: [leaving]
  - startTarget
  - fill: {served: 1}
  - finalizeNodes: [leaving]
  - fill: {served: 1}
