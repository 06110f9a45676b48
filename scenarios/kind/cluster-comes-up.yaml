apiVersion: ipamcheck/v1
kind: Scenario
name: cluster-comes-up
description: With no block there is no pod network, and yet the target's pods must start and serve every node.
profile: kind
verifies: [KIND-01, KIND-02]
table:
  ipv4: {range: 10.244.0.0/20}
  ipv6: {range: "fd00:10:244::/116"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - expectRealNodes: {from: main}
  - expectPodAddresses
  - expectPodsConnect
