apiVersion: ipamcheck/v1
kind: Scenario
name: pool-born-with-finalizer
description: A pool that is restored from a backup, finalizer and all, is used like any other.
profile: cluster-cidr
verifies: [POOL-07]
sources: [kubernetes-sigs/node-ipam-controller#17]
pools: []
steps:
  - addPools:
      - {name: restored, ipv4: 10.60.0.0/23, hostBits: 8, finalizers: [target]}
  - fill: {served: 2, from: restored}
