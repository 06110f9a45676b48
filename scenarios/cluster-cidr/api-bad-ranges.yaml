apiVersion: ipamcheck/v1
kind: Scenario
name: api-bad-ranges
description: A pool with a missing, malformed or misplaced range is never stored.
profile: cluster-cidr
verifies: [API-02]
sources: [KEP-2593]
pools: []
steps:
  - apply:
      object: {kind: ClusterCIDR, metadata: {name: sound}, spec: {perNodeHostBits: 8, ipv4: 10.60.0.0/22}}
  - apply:
      object: {kind: ClusterCIDR, metadata: {name: no-range}, spec: {perNodeHostBits: 8}}
      refused: true
  - apply:
      object: {kind: ClusterCIDR, metadata: {name: no-prefix}, spec: {perNodeHostBits: 8, ipv4: 10.60.0.0}}
      refused: true
  - apply:
      object: {kind: ClusterCIDR, metadata: {name: bad-ipv4}, spec: {perNodeHostBits: 8, ipv4: 10.600.0.0/22}}
      refused: true
  - apply:
      object: {kind: ClusterCIDR, metadata: {name: bad-ipv6}, spec: {perNodeHostBits: 8, ipv6: "fd00::60::/118"}}
      refused: true
  - apply:
      object: {kind: ClusterCIDR, metadata: {name: ipv6-as-ipv4}, spec: {perNodeHostBits: 8, ipv4: "fd00::/16"}}
      refused: true
  - apply:
      object: {kind: ClusterCIDR, metadata: {name: ipv4-as-ipv6}, spec: {perNodeHostBits: 8, ipv6: 10.60.0.0/22}}
      refused: true
