apiVersion: ipamcheck/v1
kind: Scenario
name: same-flags
description: A restart with the same flags keeps the very same pool.
profile: flags
verifies: [FLAG-02]
sources: [KEP-2593]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8, viaFlags: true}
steps:
  - expectObjects: {kind: ClusterCIDR, name: "created-from-flags-*", live: 1}
  - restartTarget
  - fill: {served: 2, from: main}
  - expectObjects: {kind: ClusterCIDR, name: "created-from-flags-*", live: 1, terminating: 0, unchanged: true}
