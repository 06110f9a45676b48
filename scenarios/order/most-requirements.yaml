apiVersion: ipamcheck/v1
kind: Scenario
name: most-requirements
description: The pool that asks the most of a node wins, though it is the largest.
profile: order
verifies: [ORD-02]
sources: [KEP-2593]
pools:
  - {name: a-zone, ipv4: 10.60.0.0/24, hostBits: 7, labels: {zone: east}}
  - {name: b-zone-and-rack, ipv4: 10.61.0.0/22, hostBits: 8, labels: {zone: east, rack: r1}}
  - {name: c-rack, ipv4: 10.62.0.0/24, hostBits: 7, labels: {rack: r1}}
steps:
  - addNodes: {count: 4, labels: {zone: east, rack: r1}}
  - expect: {from: b-zone-and-rack}
