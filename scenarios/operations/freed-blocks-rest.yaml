apiVersion: ipamcheck/v1
kind: Scenario
name: freed-blocks-rest
description: Freed blocks go last, and the one that has rested longest goes first of them.
profile: operations
verifies: [OPS-03]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: {names: [a], blocks: [10.60.0.0/24]}
  - addNodes: {names: [b], blocks: [10.60.1.0/24]}
  - addNodes: [c]
  - expect: {nodes: [c]}
  - deleteNodes: [b]
  - deleteNodes: [a]
  - addNodes: [d]
  - expectObjects: {apiVersion: v1, kind: Node, name: d, live: 1, match: {spec: {podCIDR: 10.60.3.0/24}}}
  - addNodes: [e]
  - expectObjects: {apiVersion: v1, kind: Node, name: e, live: 1, match: {spec: {podCIDR: 10.60.1.0/24}}}
