apiVersion: ipamcheck/v1
kind: Scenario
name: api-bad-host-bits
description: A pool whose blocks cannot fit its ranges is never stored.
profile: cluster-cidr
verifies: [API-03]
sources: [KEP-2593]
pools: []
steps:
  - apply:
      object: {kind: ClusterCIDR, metadata: {name: exact-fit}, spec: {perNodeHostBits: 8, ipv4: 10.60.0.0/24}}
  - apply:
      object: {kind: ClusterCIDR, metadata: {name: negative}, spec: {perNodeHostBits: -1, ipv4: 10.60.0.0/24}}
      refused: true
  - apply:
      object: {kind: ClusterCIDR, metadata: {name: far-too-wide}, spec: {perNodeHostBits: 12, ipv4: 10.60.0.0/24}}
      refused: true
  - apply:
      object: {kind: ClusterCIDR, metadata: {name: one-too-wide}, spec: {perNodeHostBits: 9, ipv4: 10.60.0.0/24}}
      refused: true
  - apply:
      object:
        kind: ClusterCIDR
        metadata: {name: too-wide-for-ipv6}
        spec: {perNodeHostBits: 9, ipv4: 10.60.0.0/22, ipv6: "fd00:60::/120"}
      refused: true
