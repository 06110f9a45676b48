apiVersion: ipamcheck/v1
kind: Scenario
name: mask-changes-under-pods
description: After the mask changes, nodes are replaced one by one. Pods keep reaching each other, and no two have one address.
profile: kind
verifies: [KIND-05]
sources: [kubernetes/kubernetes#90922]
pools:
  - {name: narrow, ipv4: 10.244.0.0/20, hostBits: 8}
steps:
  # The first node is served alone, so that an allocator which counts up gives it the first block in every run.
  - removeRealNodes: {except: [0]}
  - startTarget
  - expectRealNodes: {from: narrow}
  - registerRealNodes
  - expectRealNodes: {from: narrow}
  - expectPodsConnect
  - setPools:
      - {name: wide, ipv4: 10.244.0.0/20, hostBits: 9}
  - replaceRealNodes: {except: [0]}
  - expectRealNodes: {except: [0], from: wide}
  - expectPodsConnect
  - expectPodAddresses
  - replaceRealNodes: {nodes: [0]}
  - expectRealNodes: {from: wide}
  - expectPodsConnect
  - expectPodAddresses
