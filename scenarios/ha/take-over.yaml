apiVersion: ipamcheck/v1
kind: Scenario
name: take-over
description: The standby takes over, and knows of all that happened since it started.
profile: ha
verifies: [HA-02]
sources: [gardener/aws-ipam-controller#284]
table:
  stopped: {end: stopReplica}
  killed: {end: killReplica}
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
replicas: 2
steps:
  - addNodes: [a, b, c]
  - expect: {nodes: [a, b, c]}
  - $end: leader
  - deleteNodes: [a]
  - addNodes: [d]
  - expect: {nodes: [d], from: main}
  - fill: {served: 1}
