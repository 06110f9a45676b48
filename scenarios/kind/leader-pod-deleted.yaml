apiVersion: ipamcheck/v1
kind: Scenario
name: leader-pod-deleted
description: The pod that takes over knows every block that is held, the real nodes' too, and has lost none.
profile: kind
verifies: [KIND-04]
pools:
  - {name: main, ipv4: 10.244.0.0/20, hostBits: 8}
steps:
  - expectRealNodes: {from: main}
  - addNodes: [a, b]
  - expect: {nodes: [a, b]}
  # The number of real nodes varies, so the pool is filled first, and then exactly two blocks are freed.
  - fill: {}
  - deleteNodes: [a]
  - deleteLeaderPod
  - deleteNodes: [b]
  - fill: {served: 2}
  - expectRealNodes: {from: main}
