apiVersion: ipamcheck/v1
kind: Scenario
name: sweep-hand-over
description: The lead passes to the standby, and back, each time with a node to serve.
profile: ha
verifies: [HA-06, HA-02]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
replicas: 2
steps:
  - addNodes: [x, y]
  - expect: {from: main}
  - addNodes: [z]
  - sweep: {resources: [leases, blocks]}
  - stopReplica: leader
  - deleteNodes: [x]
  - expect: {from: main}
  - addNodes: [w]
  - startTarget
  - awaitQuiet
  - stopReplica: leader
  - deleteNodes: [y]
  - expect: {from: main}
