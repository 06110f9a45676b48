apiVersion: ipamcheck/v1
kind: Scenario
name: leader-comes-back
description: A replica that leads for the second time knows of the blocks that were given in between.
profile: ha
verifies: [HA-02]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
replicas: 2
steps:
  - addNodes: [a]
  - expect: {nodes: [a]}
  - killReplica: leader
  - addNodes: [b, c]
  - expect: {nodes: [b, c]}
  - startTarget
  - killReplica: leader
  - fill: {served: 1}
