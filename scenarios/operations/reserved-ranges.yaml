apiVersion: ipamcheck/v1
kind: Scenario
name: reserved-ranges
description: One pool's annotation keeps ranges and addresses out of every pool, for as long as that pool exists.
profile: operations
verifies: [OPS-02]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
  - {name: keeper, ipv4: 10.61.0.0/24, hostBits: 8, labels: {zone: none}}
steps:
  - addNodes: {names: [a], blocks: [10.60.0.0/24]}
  - patch:
      kind: ClusterCIDR
      name: keeper
      merge: {metadata: {annotations: {networking.x-k8s.io/cluster-cidr-reserved: "10.60.0.7,10.60.1.0/24 10.60.2.9"}}}
  - expectObjects:
      {apiVersion: v1, kind: Event, atLeast: 1, match: {reason: CIDRConflict}, mentions: [reserved range 10.60.0.7/32]}
  - fill: {served: 1}
  - deletePools: [keeper]
  - fill: {served: 2}
