apiVersion: ipamcheck/v1
kind: Scenario
name: blocks-are-packed
description: Each block comes from the smallest gap that can hold it.
profile: operations
verifies: [OPS-03]
pools:
  - {name: small, ipv4: 10.60.0.0/21, hostBits: 8, labels: {size: small}}
  - {name: wide, ipv4: 10.60.0.0/21, hostBits: 9, labels: {size: wide}}
steps:
  - addNodes: {names: [preset], blocks: [10.60.5.0/24]}
  - addNodes: {names: [a], labels: {size: small}}
  - expectObjects: {apiVersion: v1, kind: Node, name: a, live: 1, match: {spec: {podCIDR: 10.60.4.0/24}}}
  - addNodes: {names: [b], labels: {size: wide}}
  - expectObjects: {apiVersion: v1, kind: Node, name: b, live: 1, match: {spec: {podCIDR: 10.60.6.0/23}}}
  - addNodes: {names: [c], labels: {size: small}}
  - expectObjects: {apiVersion: v1, kind: Node, name: c, live: 1, match: {spec: {podCIDR: 10.60.0.0/24}}}
