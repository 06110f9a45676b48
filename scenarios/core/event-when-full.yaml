apiVersion: ipamcheck/v1
kind: Scenario
name: event-when-full
description: An Event tells the operator why a node is waiting.
profile: core
verifies: [CORE-15]
table:
  ipv4: {range: 10.60.0.0/23}
  ipv6: {range: "fd00:60::/119"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b]}
  - addNodes: [late]
  - expect: {nodes: [late], is: unserved, event: true}
