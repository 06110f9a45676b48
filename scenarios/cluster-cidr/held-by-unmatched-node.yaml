apiVersion: ipamcheck/v1
kind: Scenario
name: held-by-unmatched-node
description: A starting target counts a block as taken though its node does not match the pool.
profile: cluster-cidr
verifies: [SEL-06]
pools:
  - {name: east, ipv4: 10.60.0.0/23, hostBits: 8, labels: {zone: east}}
steps:
  - addNodes: {names: [outsider], labels: {zone: west}, blocks: [10.60.1.0/24]}
  - startTarget
  - fill: {served: 1, labels: {zone: east}}
  - deleteNodes: [outsider]
  - fill: {served: 1, labels: {zone: east}}
