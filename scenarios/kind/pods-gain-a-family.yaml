apiVersion: ipamcheck/v1
kind: Scenario
name: pods-gain-a-family
description: A cluster goes from one family to two as its nodes are replaced, and its pods reach each other throughout.
profile: kind
verifies: [KIND-07]
pools:
  - {name: single, ipv4: 10.244.0.0/20, hostBits: 8}
steps:
  - expectRealNodes: {from: single}
  - expectPodsConnect
  - setPools:
      - {name: dual, ipv4: 10.244.0.0/20, ipv6: "fd00:10:244::/116", hostBits: 8}
  - replaceRealNodes: {except: [0]}
  - expectRealNodes: {except: [0], from: dual}
  - expectPodsConnect
  - expectPodAddresses
  - replaceRealNodes: {nodes: [0]}
  - expectRealNodes: {from: dual}
  - expectPodsConnect
  - expectPodAddresses
