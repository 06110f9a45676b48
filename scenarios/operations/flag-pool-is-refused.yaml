apiVersion: ipamcheck/v1
kind: Scenario
name: flag-pool-is-refused
description: While the pool from the flags cannot be made, the target says so, and the other pools serve after a while.
profile: operations
verifies: [OPS-11]
pools:
  - {name: flags, ipv4: 10.60.0.0/23, hostBits: 8, viaFlags: true}
  - {name: spare, ipv4: 10.61.0.0/22, hostBits: 8}
steps:
  - inject: {name: policy, fault: {refuse: 500}, verbs: [create], resource: pools}
  - addNodes: [a]
  - startTarget
  - expectEndpoint: {path: /readyz, status: 503, mentions: [from the flags is not in place]}
  - expect: {nodes: [a], from: spare}
  - heal: [policy]
  - expectEndpoint: {path: /readyz}
  - addNodes: [b]
  - expect: {nodes: [b], from: flags}
