apiVersion: ipamcheck/v1
kind: Scenario
name: nested-pools
description: A pool inside another adds no blocks and takes none away.
profile: cluster-cidr
verifies: [POOL-03]
pools:
  - {name: outer, ipv4: 10.60.0.0/22, hostBits: 8}
  - {name: inner, ipv4: 10.60.2.0/23, hostBits: 8}
steps:
  - addNodes: 4
  - expect: {from: [outer, inner]}
  - deleteNodes: ["node-*"]
  - fill: {served: 4, from: [outer, inner]}
