apiVersion: ipamcheck/v1
kind: Scenario
name: family-order-of-nodes
description: A new node gets the order of families that all others share, and otherwise that of the Service ranges.
profile: operations
verifies: [OPS-04]
pools:
  - {name: main, ipv4: 10.60.0.0/21, ipv6: "fd00:60::/117", hostBits: 8}
steps:
  - addNodes: {names: [six], blocks: ["fd00:60::/120", 10.60.0.0/24]}
  - addNodes: [a]
  - expectObjects: {apiVersion: v1, kind: Node, name: a, live: 1, match: {spec: {podCIDR: "fd00:60::100/120"}}}
  - addNodes: {names: [four], blocks: [10.60.2.0/24, "fd00:60::200/120"]}
  - addNodes: [b]
  - expectObjects: {apiVersion: v1, kind: Node, name: b, live: 1, match: {spec: {podCIDR: 10.60.3.0/24}}}
  - deleteNodes: [four, b]
  - addNodes: [c]
  - expectObjects: {apiVersion: v1, kind: Node, name: c, live: 1, match: {spec: {podCIDR: "fd00:60::400/120"}}}
