apiVersion: ipamcheck/v1
kind: Scenario
name: short-watches
description: The API server sends a bookmark and ends the watch, as it does every few minutes.
profile: faults
verifies: [FAULT-13]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - inject: {name: short, fault: shortWatches, optional: true}
  - startTarget
  - addNodes: [a, b]
  - expect: {from: main}
  - expect: {is: unchanged, for: 5s}
  - deleteNodes: [a]
  - fill: {served: 3}
  - finish
