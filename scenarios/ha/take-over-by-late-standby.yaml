apiVersion: ipamcheck/v1
kind: Scenario
name: take-over-by-late-standby
description: A standby that would have chosen other blocks than the leader goes by those that the nodes have.
profile: ha
verifies: [HA-02]
sources: [gardener/aws-ipam-controller#284]
# When the next nodes come.
table:
  during: {meanwhile: {expect: {nodes: [b]}}}
  after: {meanwhile: awaitQuiet}
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
replicas: 2
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b]}
  # Replicas that start together and see the same events pick the same blocks, which hides a standby that only guesses.
  - stopReplica: standby
  - deleteNodes: [a]
  - startTarget
  - addNodes: [c]
  - expect: {nodes: [c], from: main}
  - killReplica: leader
  - $meanwhile
  - fill: {served: 2}
