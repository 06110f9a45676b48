apiVersion: ipamcheck/v1
kind: Scenario
name: smaller-family-counts
description: A dual-stack pool has as many blocks as its smaller family.
profile: order
verifies: [ORD-03]
table:
  ipv4: {ipv4: 10.61.0.0/22, ipv6: "fd00:61::/114"}
  ipv6: {ipv4: 10.61.0.0/18, ipv6: "fd00:61::/118"}
pools:
  - {name: a-eight, ipv4: 10.60.0.0/21, ipv6: "fd00:60::/117", hostBits: 8, labels: {zone: east}}
  - {name: b-four, ipv4: $ipv4, ipv6: $ipv6, hostBits: 8, labels: {zone: east}}
  - {name: c-eight, ipv4: 10.62.0.0/21, ipv6: "fd00:62::/117", hostBits: 8, labels: {zone: east}}
steps:
  - addNodes: {count: 4, labels: {zone: east}}
  - expect: {from: b-four}
