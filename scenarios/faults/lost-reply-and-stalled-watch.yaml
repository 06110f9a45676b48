apiVersion: ipamcheck/v1
kind: Scenario
name: lost-reply-and-stalled-watch
description: With neither a reply nor an event to go by, the target must assume that its write landed.
profile: faults
verifies: [FAULT-02]
sources: [kubernetes/kubernetes#29064]
pools:
  - {name: main, ipv4: 10.60.0.0/24, hostBits: 8}
steps:
  # Hold the write until the target has also seen a rival for the only block.
  - inject: {name: held, fault: holdWrite, node: a}
  - addNodes: [a]
  - awaitFault: {name: held}
  - addNodes: [rival]
  - expect: {nodes: [rival], is: unserved}
  - inject: {name: stalled, fault: stallWatch}
  - inject: {name: lost, fault: loseReply, node: a}
  - heal: [held]
  - expect: {nodes: [a], from: main}
  - awaitFault: {name: stalled}
  - expect: {nodes: [rival], is: unserved, for: 3s}
  - heal: [stalled, lost]
  - deleteNodes: [rival]
  - deleteNodes: [a]
  - fill: {served: 1}
