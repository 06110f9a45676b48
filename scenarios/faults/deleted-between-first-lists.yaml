apiVersion: ipamcheck/v1
kind: Scenario
name: deleted-between-first-lists
description: A target that lists twice as it starts must notice a node that only its first list had.
profile: faults
verifies: [FAULT-14]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {from: main}
  - stopTarget
  - inject: {name: second-list, fault: {delayList: 30s}, after: 1, times: 1, optional: true}
  - startTarget: {wait: false}
  - awaitFault: {name: second-list}
  - deleteNodes: [a]
  - heal: [second-list]
  - fill: {served: 3}
  - finish
