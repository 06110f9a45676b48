apiVersion: ipamcheck/v1
kind: Scenario
name: relabelled-to-match
description: A waiting node is served when it gains the label that a pool asks for.
profile: cluster-cidr
verifies: [SEL-05]
pools:
  - {name: east, ipv4: 10.60.0.0/23, hostBits: 8, labels: {zone: east}}
steps:
  - addNodes: [a]
  - expect: {nodes: [a], is: unserved}
  - updateNodes: {nodes: [a], labels: {zone: east}}
  - expect: {nodes: [a], from: east}
