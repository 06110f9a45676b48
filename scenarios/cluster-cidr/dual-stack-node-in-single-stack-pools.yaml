apiVersion: ipamcheck/v1
kind: Scenario
name: dual-stack-node-in-single-stack-pools
description: The target starts with a dual-stack node whose blocks lie in two single-stack pools.
profile: cluster-cidr
verifies: [POOL-05]
pools:
  - {name: ipv4-only, ipv4: 10.60.0.0/23, hostBits: 8}
  - {name: ipv6-only, ipv6: "fd00:60::/119", hostBits: 8}
steps:
  - addNodes: {names: [preset], blocks: [10.60.0.0/24, "fd00:60::/120"]}
  - startTarget
  - fill: {served: 2, from: [ipv4-only, ipv6-only]}
