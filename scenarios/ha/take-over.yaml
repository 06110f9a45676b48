apiVersion: ipamcheck/v1
kind: Scenario
name: take-over
description: The standby takes over, and knows of all that happened since it started.
profile: ha
verifies: [HA-02]
sources: [gardener/aws-ipam-controller#284]
table:
  # A leader that stops may be succeeded at once, and a deletion in that very moment is for FAULT-14 to judge.
  stopped: {first: {deleteNodes: [a]}, second: {stopReplica: leader}}
  killed: {first: {killReplica: leader}, second: {deleteNodes: [a]}}
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
replicas: 2
steps:
  - addNodes: [a, b, c]
  - expect: {nodes: [a, b, c]}
  - $first
  - $second
  - addNodes: [d]
  - expect: {nodes: [d], from: main}
  - fill: {served: 1}
  - finish
