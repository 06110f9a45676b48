apiVersion: ipamcheck/v1
kind: Scenario
name: partition
description: After a partition, the target catches up on what it missed.
profile: faults
verifies: [FAULT-08]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b]}
  - expect: {nodes: [a, b], is: unchanged}
  - inject: {name: outage, fault: partition}
  - awaitFault: {name: outage}
  - deleteNodes: [a]
  - addNodes: [c]
  # The outage must last until the target's attempts to reconnect have failed too.
  - expect: {nodes: [b], is: unchanged, for: 1s}
  - heal: [outage]
  - expect: {nodes: [c], from: main}
  - fill: {served: 2}
  - finish
