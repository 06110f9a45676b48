apiVersion: ipamcheck/v1
kind: Scenario
name: selector-first
description: A pool with a selector wins over smaller ones with none, on either side of it by name, age and address.
profile: order
verifies: [ORD-01]
sources: [KEP-2593]
pools:
  - {name: a-open, ipv4: 10.60.0.0/24, hostBits: 7}
  - {name: b-selective, ipv4: 10.61.0.0/22, hostBits: 8, labels: {zone: east}}
  - {name: c-open, ipv4: 10.62.0.0/24, hostBits: 7}
steps:
  - addNodes: {count: 4, labels: {zone: east}}
  - expect: {from: b-selective}
