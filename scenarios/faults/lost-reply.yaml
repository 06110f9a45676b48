apiVersion: ipamcheck/v1
kind: Scenario
name: lost-reply
description: A write that seemed to fail has landed, so its block is taken and no other is.
profile: faults
verifies: [FAULT-02]
sources: [kubernetes/kubernetes#29064]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - inject: {name: lost, fault: loseReply, node: a, times: 1}
  - addNodes: [a]
  - expect: {nodes: [a], from: main}
  - fill: {served: 3}
  - finish
