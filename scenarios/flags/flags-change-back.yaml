apiVersion: ipamcheck/v1
kind: Scenario
name: flags-change-back
description: The flags change and change back while a node keeps the first pool terminating.
profile: flags
verifies: [FLAG-03]
pools:
  - {name: first, ipv4: 10.60.0.0/23, hostBits: 8, viaFlags: true}
steps:
  - addNodes: [a]
  - expect: {nodes: [a], from: first}
  - setPools:
      - {name: second, ipv4: 10.61.0.0/23, hostBits: 8, viaFlags: true}
  - addNodes: [b]
  - expect: {nodes: [b], from: second}
  - expectObjects: {kind: ClusterCIDR, name: "created-from-flags-*", live: 1, terminating: 1}
  - setPools:
      - {name: first-again, ipv4: 10.60.0.0/23, hostBits: 8, viaFlags: true}
  - fill: {served: 1, from: first-again}
  - expectObjects: {kind: ClusterCIDR, name: "created-from-flags-*", live: 1}
