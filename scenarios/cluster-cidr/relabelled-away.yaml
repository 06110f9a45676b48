apiVersion: ipamcheck/v1
kind: Scenario
name: relabelled-away
description: A node that no longer matches its pool keeps its block, and returns it when deleted.
profile: cluster-cidr
verifies: [SEL-06]
pools:
  - {name: east, ipv4: 10.60.0.0/24, hostBits: 8, labels: {zone: east}}
steps:
  - addNodes: {names: [a], labels: {zone: east}}
  - expect: {nodes: [a], from: east}
  - updateNodes: {nodes: [a], labels: {zone: west}}
  - fill: {served: 0, labels: {zone: east}}
  - deleteNodes: [a]
  - fill: {served: 1, labels: {zone: east}}
