apiVersion: ipamcheck/v1
kind: Scenario
name: fewest-blocks
description: The pool with the fewest blocks wins, though it has the most addresses and host bits.
profile: order
verifies: [ORD-03]
sources: [KEP-2593]
pools:
  - {name: a-eight, ipv4: 10.60.0.0/23, hostBits: 6, labels: {zone: east}}
  - {name: b-four, ipv4: 10.61.0.0/22, hostBits: 8, labels: {zone: east}}
  - {name: c-sixteen, ipv4: 10.62.0.0/23, hostBits: 5, labels: {zone: east}}
steps:
  - addNodes: {count: 4, labels: {zone: east}}
  - expect: {from: b-four}
