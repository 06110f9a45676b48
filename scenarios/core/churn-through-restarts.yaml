apiVersion: ipamcheck/v1
kind: Scenario
name: churn-through-restarts
description: Nodes go on coming and going while the target is killed and restarted.
profile: core
verifies: [CORE-11, CORE-09]
pools:
  - {name: main, ipv4: 10.60.0.0/20, hostBits: 8}
steps:
  - addNodes: 4
  - expect: {from: main}
  - startChurn: {nodes: 4}
  - expect: {nodes: ["node-*"], is: unchanged, for: 2s}
  - killTarget
  - startTarget
  - restartTarget
  - stopChurn
  # Whether a race leaked a block is left to chance here, and so to the scenarios that stage each race.
  - restartTarget
  - fill: {served: 12}
