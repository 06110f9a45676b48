apiVersion: ipamcheck/v1
kind: Scenario
name: one-node-cannot-be-written
description: A webhook fails every write to one node, and the nodes behind it are served.
profile: faults
verifies: [FAULT-15]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - inject: {name: webhook, fault: {refuse: 500}, node: a}
  - addNodes: [a]
  - awaitFault: {name: webhook, hits: 3}
  - addNodes: [b, c]
  - expect: {nodes: [b, c], from: main}
