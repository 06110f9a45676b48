apiVersion: ipamcheck/v1
kind: Scenario
name: preset-family-order
description: Preset blocks are taken, and later freed, whichever family comes first.
profile: disasters
verifies: [DUAL-07]
sources: [gardener/aws-ipam-controller#373]
table:
  ipv4-first: {blocks: [10.60.1.0/24, "fd00:60::200/120"]}
  ipv6-first: {blocks: ["fd00:60::200/120", 10.60.1.0/24]}
pools:
  - {name: dual, ipv4: 10.60.0.0/22, ipv6: "fd00:60::/118", hostBits: 8}
steps:
  - addNodes: {names: [preset], blocks: $blocks}
  - startTarget
  - fill: {served: 3, from: dual}
  - deleteNodes: [preset]
  - fill: {served: 1, from: dual}
