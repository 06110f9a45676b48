apiVersion: ipamcheck/v1
kind: Scenario
name: fewest-host-bits
description: Among pools of four blocks each, the one with the smallest blocks wins.
profile: order
verifies: [ORD-04]
sources: [KEP-2593]
pools:
  - {name: a-medium, ipv4: 10.60.0.0/22, hostBits: 8, labels: {zone: east}}
  - {name: b-small, ipv4: 10.61.0.0/23, hostBits: 7, labels: {zone: east}}
  - {name: c-large, ipv4: 10.62.0.0/21, hostBits: 9, labels: {zone: east}}
steps:
  - addNodes: {count: 4, labels: {zone: east}}
  - expect: {from: b-small}
