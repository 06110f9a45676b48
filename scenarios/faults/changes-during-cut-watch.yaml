apiVersion: ipamcheck/v1
kind: Scenario
name: changes-during-cut-watch
description: A relist is all that tells the target of two deleted nodes and a new one.
profile: faults
verifies: [FAULT-05]
sources: [kubernetes-sigs/node-ipam-controller#84]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [a, b, c]
  - expect: {nodes: [a, b, c]}
  - expect: {nodes: [a, b, c], is: unchanged}
  - inject: {name: cut, fault: cutWatch}
  - awaitFault: {name: cut}
  - deleteNodes: [a, b]
  - addNodes: [d]
  - inject: {name: expired, fault: expireWatch}
  - heal: [cut]
  - awaitFault: {name: expired}
  - expect: {nodes: [d], from: main}
  - fill: {served: 2}
  - finish
