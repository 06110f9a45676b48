apiVersion: ipamcheck/v1
kind: Scenario
name: pods-across-pools
description: Pods get an address of each family, and reach each other when their nodes are in discontiguous pools.
profile: kind
verifies: [KIND-03, KIND-02]
pools:
  - name: first
    ipv4: 10.244.0.0/22
    ipv6: fd00:10:244::/118
    hostBits: 8
    labels: {ipamcheck/real-node: "0"}
  - name: others
    ipv4: 10.244.128.0/20
    ipv6: fd00:10:244:80::/116
    hostBits: 7
    selector:
      - matchExpressions: [{key: ipamcheck/real-node, operator: NotIn, values: ["0"]}]
steps:
  - expectRealNodes: {from: [first, others]}
  - expectPodAddresses
  - expectPodsConnect
