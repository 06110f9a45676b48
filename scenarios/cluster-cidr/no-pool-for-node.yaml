apiVersion: ipamcheck/v1
kind: Scenario
name: no-pool-for-node
description: A node with no pool at all, and then none that matches, waits without holding up others.
profile: cluster-cidr
verifies: [POOL-06]
pools: []
steps:
  - addNodes: [homeless]
  - expect: {nodes: [homeless], is: unserved}
  - addPools:
      - {name: east, ipv4: 10.60.0.0/23, hostBits: 8, labels: {zone: east}}
  - addNodes: {names: [a], labels: {zone: east}}
  - expect: {nodes: [a], from: east}
  - expect: {nodes: [homeless], is: unserved}
