apiVersion: ipamcheck/v1
kind: Scenario
name: stale-first-list
description: An API server whose cache lags shows a waiting node, and not the node that has the last block.
profile: disasters
verifies: [DIS-04]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: {names: [filler], blocks: [10.60.1.0/24]}
  - addNodes: [waiting]
  - inject: {name: stale, fault: staleLists, optional: true}
  - addNodes: {names: [holder], blocks: [10.60.0.0/24]}
  - inject: {name: stalled, fault: stallWatch, optional: true}
  - startTarget
  - expect: {nodes: [holder], is: unchanged, for: 2s}
  - heal: [stale, stalled]
  - expect: {nodes: [waiting], is: unserved}
