apiVersion: ipamcheck/v1
kind: Scenario
name: warnings-of-served-nodes
description: Each node whose block is in the wrong place is told what it clashes with, and no other node is.
profile: operations
verifies: [OPS-06]
pools:
  - {name: east, ipv4: 10.60.0.0/21, hostBits: 8, labels: {zone: east}}
steps:
  - addNodes: {names: [adopted], blocks: [10.60.7.0/24]}
  - addNodes: {names: [outer], blocks: [10.62.0.0/24]}
  - addNodes: {names: [inner], blocks: [10.62.0.128/25]}
  - addNodes: {names: [stray], blocks: [10.63.0.0/24]}
  - addNodes: {names: [cover], blocks: [10.64.0.0/24]}
  - addNodes: {names: [on-services], blocks: [10.96.0.0/24]}
  - addNodes: {names: [host], labels: {zone: east}, addresses: [10.64.0.5]}
  - addNodes: {names: [moved, racked], labels: {zone: east}}
  - startTarget
  - expect: {nodes: [host, moved, racked], from: east}
  - updateNodes: {nodes: [moved], labels: {zone: west}}
  - updateNodes: {nodes: [racked], labels: {rack: one}}
  - addPools: [{name: rack, ipv4: 10.61.0.0/23, hostBits: 8, labels: {zone: east, rack: one}}]
  - expectObjects:
      <<: &event {apiVersion: v1, kind: Event, atLeast: 1}
      match: {reason: CIDRConflict, involvedObject: {name: outer}}
      mentions: [10.62.0.128/25 of node inner]
  - expectObjects: {<<: *event, match: {reason: CIDRConflict, involvedObject: {name: inner}}, mentions: [of node outer]}
  - expectObjects: {<<: *event, match: {reason: CIDRConflict, involvedObject: {name: cover}}, mentions: [10.64.0.5 of node host]}
  - expectObjects: {<<: *event, match: {reason: CIDRConflict, involvedObject: {name: on-services}}, mentions: [Service range]}
  - expectObjects: {<<: *event, match: {reason: CIDROutsidePools, involvedObject: {name: stray}}, mentions: [10.63.0.0/24]}
  - expectObjects: {<<: *event, match: {reason: CIDRPoolMismatch, involvedObject: {name: moved}}, mentions: [no longer selects]}
  - expectObjects: {<<: *event, match: {reason: CIDRPoolMismatch, involvedObject: {name: racked}}, mentions: [served from rack]}
  - expectEndpoint: {path: /metrics, lines: [clustercidr_conflicting_nodes 4]}
  - expectObjects: {apiVersion: v1, kind: Event, live: 0, match: {involvedObject: {name: adopted}}}
  - expectObjects: {apiVersion: v1, kind: Event, live: 0, match: {reason: CIDRPoolMismatch, involvedObject: {name: host}}}
