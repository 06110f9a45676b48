apiVersion: ipamcheck/v1
kind: Scenario
name: slow-first-list
description: Nodes that arrive while the first list is pending must wait for it.
profile: faults
verifies: [FAULT-07]
sources: [gardener/aws-ipam-controller#373]
pools:
  - {name: main, ipv4: 10.60.0.0/21, hostBits: 8}
steps:
  - addNodes: 6
  - expect: {from: main}
  - stopTarget
  - inject: {name: slow, fault: {delayList: 30s}}
  - startTarget: {wait: false}
  - awaitFault: {name: slow}
  - addNodes: [a, b]
  - expect: {nodes: ["node-*"], is: unchanged, for: 1s}
  - heal: [slow]
  - expect: {nodes: [a, b], from: main}
  - fill: {served: 0}
  - finish
