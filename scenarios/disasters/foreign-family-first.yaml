apiVersion: ipamcheck/v1
kind: Scenario
name: foreign-family-first
description: A node's block is taken, and later freed, though one of a family that no pool has comes before it.
profile: disasters
verifies: [DUAL-07]
sources: [gardener/aws-ipam-controller#373]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: {names: [preset], blocks: ["fd00:60::200/120", 10.60.1.0/24]}
  - startTarget
  - fill: {served: 1, from: main}
  - deleteNodes: [preset]
  - fill: {served: 1, from: main}
