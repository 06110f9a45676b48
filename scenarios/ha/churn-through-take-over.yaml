apiVersion: ipamcheck/v1
kind: Scenario
name: churn-through-take-over
description: Nodes go on coming and going while the leader is killed.
profile: ha
verifies: [HA-02]
pools:
  - {name: main, ipv4: 10.60.0.0/20, hostBits: 8}
replicas: 2
steps:
  - addNodes: 4
  - expect: {from: main}
  - startChurn: {nodes: 4}
  - expect: {nodes: ["node-*"], is: unchanged, for: 1s}
  - killReplica: leader
  - stopChurn
  - expect: {nodes: ["node-*"], is: unchanged}
  - finish
