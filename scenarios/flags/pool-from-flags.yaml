apiVersion: ipamcheck/v1
kind: Scenario
name: pool-from-flags
description: The flags of kube-controller-manager become a ClusterCIDR, which serves nodes.
profile: flags
verifies: [FLAG-01]
sources: [KEP-2593]
table:
  ipv4:
    pool: {name: main, ipv4: 10.60.0.0/23, hostBits: 7, viaFlags: true}
    spec: {ipv4: 10.60.0.0/23, perNodeHostBits: 7}
  dual-stack:
    pool: {name: main, ipv4: 10.60.0.0/23, ipv6: "fd00:60::/119", hostBits: 7, viaFlags: true}
    spec: {ipv4: 10.60.0.0/23, ipv6: "fd00:60::/119", perNodeHostBits: 7}
pools: [$pool]
steps:
  - expectObjects: {kind: ClusterCIDR, name: "created-from-flags-*", match: {spec: $spec}, live: 1}
  - fill: {served: 4, from: main}
