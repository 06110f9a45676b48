apiVersion: ipamcheck/v1
kind: Scenario
name: churn-through-faults
description: Nodes go on coming and going through failed writes, a relist and a kill.
profile: faults
verifies: [FAULT-01, FAULT-05]
pools:
  - {name: main, ipv4: 10.60.0.0/20, hostBits: 8}
steps:
  - addNodes: 4
  - expect: {from: main}
  - inject: {name: refusals, fault: {refuse: 500}, times: 1}
  - inject: {name: lost, fault: loseReply, times: 1, optional: true}
  - startChurn: {nodes: 4}
  - awaitFault: {name: refusals}
  # It would be luck whether the relist began before the target heard of that write.
  - awaitFault: {name: lost}
  - expect: {nodes: ["node-*"], is: unchanged}
  - inject: {name: expired, fault: expireWatch}
  - awaitFault: {name: expired}
  - expect: {nodes: ["node-*"], is: unchanged, for: 2s}
  - heal: [refusals, lost]
  - killTarget
  - startTarget
  - stopChurn
  # Whether a race leaked a block is left to chance here, and so to the scenarios that stage each race.
  - restartTarget
  - fill: {served: 12}
  - finish
