apiVersion: ipamcheck/v1
kind: Scenario
name: block-changes-hands-during-cut-watch
description: One relist shows that a node has gone and that another has its block, which must stay taken.
profile: faults
verifies: [FAULT-05]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: {names: [first], blocks: [10.60.1.0/24]}
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - expect: {nodes: [first, bystander], is: unchanged}
  - inject: {name: cut, fault: cutWatch}
  - awaitFault: {name: cut}
  - deleteNodes: [first]
  - addNodes: {names: [second], blocks: [10.60.1.0/24]}
  - inject: {name: expired, fault: expireWatch}
  - heal: [cut]
  - awaitFault: {name: expired}
  - fill: {served: 2}
  - finish
