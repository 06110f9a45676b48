apiVersion: ipamcheck/v1
kind: Scenario
name: updates-to-waiting-node
description: A node that was updated while it waited takes one block when two come free.
profile: core
verifies: [CORE-12]
table:
  ipv4: {range: 10.60.0.0/23}
  ipv6: {range: "fd00:60::/119"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b]}
  - addNodes: [late]
  - updateNodes: {nodes: [late], times: 3}
  - deleteNodes: [a, b]
  - updateNodes: {nodes: [late], times: 3}
  - expect: {nodes: [late]}
  - fill: {served: 1}
