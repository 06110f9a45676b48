apiVersion: ipamcheck/v1
kind: Scenario
name: updates-to-new-node
description: Updates that race with a node's write, or follow it, take no further block.
profile: core
verifies: [CORE-12]
table:
  ipv4: {range: 10.60.0.0/22}
  ipv6: {range: "fd00:60::/118"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: [a]
  - updateNodes: {nodes: [a], times: 5}
  - expect: {nodes: [a]}
  - updateNodes: {nodes: [a], times: 5}
  - fill: {served: 3}
