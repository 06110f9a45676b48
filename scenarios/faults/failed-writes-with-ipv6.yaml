apiVersion: ipamcheck/v1
kind: Scenario
name: failed-writes-with-ipv6
description: A refusal, a lost reply and a deletion in mid-write cost no block in either family.
profile: faults
verifies: [FAULT-01, FAULT-02, FAULT-03]
table:
  ipv6: {pool: {name: main, ipv6: "fd00:60::/62", hostBits: 64}}
  dual-stack: {pool: {name: main, ipv4: 10.60.0.0/22, ipv6: "fd00:60::/118", hostBits: 8}}
pools: [$pool]
steps:
  - inject: {name: refusal, fault: {refuse: 500}, node: a, times: 1}
  - addNodes: [a]
  - expect: {nodes: [a], from: main}
  - inject: {name: lost, fault: loseReply, node: b, times: 1}
  - addNodes: [b]
  - expect: {nodes: [b], from: main}
  - inject: {name: held, fault: holdWrite, node: c}
  - addNodes: [c]
  - awaitFault: {name: held}
  - deleteNodes: [c]
  - heal: [held]
  - fill: {served: 2, from: main}
  - finish
