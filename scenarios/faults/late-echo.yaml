apiVersion: ipamcheck/v1
kind: Scenario
name: late-echo
description: Events that still show a node without its block arrive after the write, and take no other.
profile: faults
verifies: [FAULT-06]
sources: [ovn-kubernetes/ovn-kubernetes#4067]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - inject: {name: lag, fault: {delayWatch: 500ms}}
  - addNodes: [a]
  - updateNodes: {nodes: [a], labels: {rack: r1}, times: 3}
  - expect: {nodes: [a], from: main}
  - heal: [lag]
  - fill: {served: 3}
  - finish
