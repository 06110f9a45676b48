apiVersion: ipamcheck/v1
kind: Scenario
name: story-larger-nodes
description: New nodes that run twice as many pods get blocks twice as large, from a pool of their own.
profile: cluster-cidr
verifies: [SEL-01, POOL-01]
sources: [KEP-2593]
pools:
  - {name: standard, ipv4: 10.60.0.0/23, hostBits: 8, labels: {size: standard}}
steps:
  - addNodes: {names: [a], labels: {size: standard}}
  - expect: {nodes: [a], from: standard}
  - addPools:
      - {name: large, ipv4: 10.61.0.0/22, hostBits: 9, labels: {size: large}}
  - fill: {served: 2, from: large, labels: {size: large}}
  - fill: {served: 1, from: standard, labels: {size: standard}}
