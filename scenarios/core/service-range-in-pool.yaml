apiVersion: ipamcheck/v1
kind: Scenario
name: service-range-in-pool
description: A Service range the size of a block costs the pool that block alone.
profile: core
verifies: [CORE-13]
sources: [kubernetes/kubeadm#1591]
table:
  ipv4: {range: 10.60.0.0/22, services: 10.60.1.0/24}
  ipv6: {range: "fd00:60::/118", services: "fd00:60::100/120"}
pools:
  - {name: main, range: $range, hostBits: 8}
serviceRanges: [$services]
steps:
  - fill: {served: 3}
