apiVersion: ipamcheck/v1
kind: Scenario
name: flag-pool-is-kept
description: The pool from the flags comes back with its reserved ranges, and goes with the flags.
profile: operations
verifies: [OPS-11]
pools:
  - {name: flags, ipv4: 10.60.0.0/23, hostBits: 8, viaFlags: true}
steps:
  - expectObjects: {<<: &pool {kind: ClusterCIDR, name: created-from-flags-5e20e258}, live: 1}
  - patch: {<<: *pool, merge: {metadata: {labels: {old: "yes"}, annotations: {networking.x-k8s.io/cluster-cidr-reserved: 10.60.0.0/24}}}}
  - expectObjects: {<<: *pool, live: 1, match: {status: {used: 1}}}
  - delete: *pool
  - expectObjects:
      <<: *pool
      live: 1
      match: {metadata: {labels: {old: null}, annotations: {networking.x-k8s.io/cluster-cidr-reserved: 10.60.0.0/24}}}
  - expectLog: {mentions: [created the pool from the flags]}
  - setPools: [{name: main, ipv4: 10.61.0.0/23, hostBits: 8}]
  - expectObjects: {kind: ClusterCIDR, name: "created-from-flags-*", live: 0, terminating: 0}
  - expectLog: {mentions: [deleted the pool of earlier flags]}
