apiVersion: ipamcheck/v1
kind: Scenario
name: deleted-pool-outlasts-real-nodes
description: A deleted pool stays until its last real node has been replaced, and pods reach each other throughout.
profile: kind
verifies: [KIND-08]
pools:
  - {name: old, ipv4: 10.244.0.0/20, hostBits: 8}
steps:
  - expectRealNodes: {from: old}
  - addPools:
      - {name: new, ipv4: 10.244.128.0/20, hostBits: 8}
  - deletePools: [old]
  - replaceRealNodes: {except: [0]}
  - expectRealNodes: {except: [0], from: new}
  - expectPodsConnect
  - expectPool: {name: old, is: terminating}
  - replaceRealNodes: {nodes: [0]}
  - expectPool: {name: old, is: gone}
  - expectRealNodes: {from: new}
  - expectPodsConnect
  - expectPodAddresses
