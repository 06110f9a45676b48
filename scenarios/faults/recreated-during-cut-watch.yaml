apiVersion: ipamcheck/v1
kind: Scenario
name: recreated-during-cut-watch
description: In a relist, only the UID shows that a node was replaced and its block is free.
profile: faults
verifies: [FAULT-05]
sources: [antrea-io/antrea#6965]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a]}
  - expect: {nodes: [a], is: unchanged}
  - inject: {name: cut, fault: cutWatch}
  - awaitFault: {name: cut}
  - deleteNodes: [a]
  - addNodes: [a]
  - inject: {name: expired, fault: expireWatch}
  - heal: [cut]
  - awaitFault: {name: expired}
  - expect: {nodes: [a], from: main}
  - fill: {served: 3}
  - finish
