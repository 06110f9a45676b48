apiVersion: ipamcheck/v1
kind: Scenario
name: first-list-refused
description: A target that cannot list at its start does not take the cluster for empty.
profile: faults
verifies: [FAULT-11]
table:
  nodes: {status: 500, resource: nodes}
  blocks: {status: 503, resource: blocks}
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [x, y, z]
  - expect: {from: main}
  - stopTarget
  - addNodes: [late]
  - inject: {name: refusals, fault: {refuse: $status}, verbs: [list], resource: $resource}
  - startTarget: {wait: false}
  - awaitFault: {name: refusals}
  - expect: {nodes: [x, y, z], is: unchanged, for: 1s}
  - heal: [refusals]
  - expect: {nodes: [late], from: main}
  - fill: {served: 0}
  - finish
