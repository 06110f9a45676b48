apiVersion: ipamcheck/v1
kind: Scenario
name: order-without-selectors
description: Pools with no selector are used up by fewest blocks, and then by fewest host bits.
profile: order
verifies: [ORD-05]
pools:
  - {name: a-many-blocks, ipv4: 10.60.0.0/20, hostBits: 8}
  - {name: b-few-wide-blocks, ipv4: 10.61.0.0/22, hostBits: 9}
  - {name: c-few-blocks, ipv4: 10.62.0.0/23, hostBits: 8}
  - {name: d-many-blocks, ipv4: 10.63.0.0/20, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b], from: c-few-blocks}
  - addNodes: [c, d]
  - expect: {nodes: [c, d], from: b-few-wide-blocks}
