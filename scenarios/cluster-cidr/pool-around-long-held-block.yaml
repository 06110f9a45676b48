apiVersion: ipamcheck/v1
kind: Scenario
name: pool-around-long-held-block
description: A new pool leaves out a held block, however long ago the target last looked at its node.
profile: cluster-cidr
verifies: [POOL-04]
pools: []
steps:
  - addNodes: {names: [preset], blocks: [10.60.1.0/24]}
  - expect: {nodes: [preset], is: unchanged, for: 12s}
  - addPools: [{name: main, ipv4: 10.60.0.0/22, hostBits: 8}]
  - fill: {served: 3, from: main}
