apiVersion: ipamcheck/v1
kind: Scenario
name: sweep-relist
description: The watch expires while a node waits. It comes first in a list, before those that hold the blocks.
profile: faults
verifies: [FAULT-16, FAULT-05, FAULT-11]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [x, y]
  - expect: {from: main}
  - addNodes: [a]
  - sweep: {pairs: true, resources: [nodes]}
  - inject: {name: expired, fault: expireWatch, optional: true}
  - awaitFault: {name: expired, for: 5s}
