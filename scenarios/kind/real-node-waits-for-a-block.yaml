apiVersion: ipamcheck/v1
kind: Scenario
name: real-node-waits-for-a-block
description: A real node waits while the pool is full, and runs pods once a block is freed.
profile: kind
verifies: [KIND-06]
pools:
  - {name: main, ipv4: 10.244.0.0/21, hostBits: 8}
steps:
  - expectRealNodes: {from: main}
  - removeRealNodes: {nodes: [1]}
  - addNodes: [leaver]
  - expect: {nodes: [leaver], from: main}
  - fill: {}
  - registerRealNodes
  - expectRealNodes: {nodes: [1], is: unserved}
  - deleteNodes: [leaver]
  - expectRealNodes: {from: main}
  - expectPodsConnect
  - expectPodAddresses
