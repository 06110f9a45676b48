apiVersion: ipamcheck/v1
kind: Scenario
name: rest-beside-wide-blocks
description: Four freed blocks may rest at the price of breaking a wide one, and a fifth may not.
profile: operations
verifies: [OPS-03]
pools:
  - {name: small, ipv4: 10.60.0.0/20, hostBits: 8}
  - {name: wide, ipv4: 10.60.0.0/20, hostBits: 9, labels: {size: wide}}
steps:
  - addNodes: [first]
  - expect: {nodes: [first]}
  - addNodes: {count: 3, prefix: early}
  - addNodes: [fifth, stays]
  - expect: {from: small}
  - deleteNodes: [first]
  - deleteNodes: ["early-*"]
  - addNodes: [a]
  - expectObjects: {apiVersion: v1, kind: Node, name: a, live: 1, match: {spec: {podCIDR: 10.60.6.0/24}}}
  - deleteNodes: [fifth]
  # It takes the rest of the wide block that is broken already.
  - addNodes: [b]
  - expectObjects: {apiVersion: v1, kind: Node, name: b, live: 1, match: {spec: {podCIDR: 10.60.7.0/24}}}
  - addNodes: [c]
  - expectObjects: {apiVersion: v1, kind: Node, name: c, live: 1, match: {spec: {podCIDR: 10.60.0.0/24}}}
