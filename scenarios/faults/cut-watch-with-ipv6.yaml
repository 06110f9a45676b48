apiVersion: ipamcheck/v1
kind: Scenario
name: cut-watch-with-ipv6
description: A relist frees the blocks of deleted nodes, and keeps those of the others, in every family.
profile: faults
verifies: [FAULT-05]
table:
  ipv6: {pool: {name: main, ipv6: "fd00:60::/62", hostBits: 64}}
  dual-stack: {pool: {name: main, ipv4: 10.60.0.0/22, ipv6: "fd00:60::/118", hostBits: 8}}
pools: [$pool]
steps:
  - addNodes: [a, b, c]
  - expect: {nodes: [a, b, c]}
  - expect: {nodes: [a, b, c], is: unchanged}
  - inject: {name: cut, fault: cutWatch}
  - awaitFault: {name: cut}
  - deleteNodes: [a, b]
  - inject: {name: expired, fault: expireWatch}
  - heal: [cut]
  - awaitFault: {name: expired}
  - fill: {served: 3, from: main}
  - finish
