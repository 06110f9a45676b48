apiVersion: ipamcheck/v1
kind: Scenario
name: sweep-restart
description: The target shuts down, and starts to find one node gone and another waiting.
profile: faults
verifies: [FAULT-16]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [x, y]
  - expect: {from: main}
  - sweep
  - stopTarget
  - awaitQuiet
  - deleteNodes: [x]
  - addNodes: [z]
  - startTarget
  - expect: {from: main}
