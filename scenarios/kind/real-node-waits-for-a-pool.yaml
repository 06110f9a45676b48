apiVersion: ipamcheck/v1
kind: Scenario
name: real-node-waits-for-a-pool
description: A real node waits while the pool is full, and runs pods once another pool is added.
profile: kind
verifies: [KIND-06]
pools:
  - {name: main, ipv4: 10.244.0.0/21, hostBits: 8}
steps:
  - expectRealNodes: {from: main}
  - removeRealNodes: {nodes: [1]}
  - fill: {}
  - registerRealNodes
  - expectRealNodes: {nodes: [1], is: unserved}
  - addPools:
      - {name: more, ipv4: 10.244.128.0/21, hostBits: 8}
  - expectRealNodes: {nodes: [1], from: more}
  - expectPodsConnect
  - expectPodAddresses
