apiVersion: ipamcheck/v1
kind: Scenario
name: lost-reply-and-stalled-watch
description: With neither a reply nor an event to go by, the target must assume that its write landed.
profile: faults
verifies: [FAULT-02]
sources: [kubernetes/kubernetes#29064]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [filler]
  - expect: {nodes: [filler], from: main}
  - inject: {name: held, fault: holdWrite, node: a}
  - addNodes: [a]
  - awaitFault: {name: held}
  # The watch stalls twice: at a rival for the last block, and then at the news of the write.
  - inject: {name: rival-unseen, fault: stallWatch, times: 1}
  - addNodes: [rival]
  - awaitFault: {name: rival-unseen}
  - inject: {name: write-unseen, fault: stallWatch, resource: blocks}
  - inject: {name: lost, fault: loseReply, node: a}
  - heal: [held]
  - expect: {nodes: [a], from: main}
  - expect: {nodes: [a], is: unchanged}
  # A rival that the target knew of earlier could be backing off while the block is free.
  - heal: [rival-unseen]
  - awaitFault: {name: write-unseen}
  - expect: {nodes: [rival], is: unserved, for: 3s}
  - heal: [write-unseen, lost]
  - deleteNodes: [rival]
  - deleteNodes: [a]
  - fill: {served: 1}
  - finish
