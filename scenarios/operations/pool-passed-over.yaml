apiVersion: ipamcheck/v1
kind: Scenario
name: pool-passed-over
description: A node waits for its best pool's finalizer, but not for ever.
profile: operations
verifies: [OPS-10]
table:
  policy: {status: 403}
  webhook: {status: 500}
pools:
  - {name: best, ipv4: 10.60.0.0/23, hostBits: 8}
  - {name: spare, ipv4: 10.61.0.0/22, hostBits: 8}
steps:
  - inject: {name: refusals, fault: {refuse: $status}, resource: pools, object: best}
  - addNodes: [a]
  - expect: {nodes: [a], is: unserved, for: 3s}
  - expect: {nodes: [a], from: spare}
  - heal: [refusals]
  - expectObjects:
      {kind: ClusterCIDR, name: best, live: 1, match: {metadata: {finalizers: [networking.x-k8s.io/cluster-cidr-finalizer]}}}
  - expect: {nodes: [a], is: unchanged}
  - addNodes: [b]
  - expect: {nodes: [b], from: best}
