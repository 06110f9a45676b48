apiVersion: ipamcheck/v1
kind: Scenario
name: deleted-while-watch-is-down
description: A watch goes on from where it ended, or else the target lists again.
profile: faults
verifies: [FAULT-14]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {from: main}
  - expect: {is: unchanged}
  - inject: {name: cut, fault: cutWatch}
  - awaitFault: {name: cut}
  - deleteNodes: [a]
  - heal: [cut]
  - fill: {served: 3}
