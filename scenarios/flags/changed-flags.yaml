apiVersion: ipamcheck/v1
kind: Scenario
name: changed-flags
description: A restart with another range or mask replaces the pool.
profile: flags
verifies: [FLAG-02]
sources: [KEP-2593]
table:
  range: {range: 10.61.0.0/23, hostBits: 8, blocks: 2}
  mask: {range: 10.60.0.0/23, hostBits: 7, blocks: 4}
pools:
  - {name: old, ipv4: 10.60.0.0/23, hostBits: 8, viaFlags: true}
steps:
  - expectObjects: {kind: ClusterCIDR, name: "created-from-flags-*", live: 1}
  - setPools:
      - {name: new, ipv4: $range, hostBits: $hostBits, viaFlags: true}
  - fill: {served: $blocks, from: new}
  - expectObjects: {kind: ClusterCIDR, name: "created-from-flags-*", live: 1, terminating: 0}
