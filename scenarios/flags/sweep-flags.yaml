apiVersion: ipamcheck/v1
kind: Scenario
name: sweep-flags
description: The target starts with other flags, and replaces its pool.
profile: flags
verifies: [FLAG-02]
pools:
  - {name: old, ipv4: 10.60.0.0/23, hostBits: 8, viaFlags: true}
steps:
  - addNodes: [y]
  - expect: {from: old}
  - stopTarget
  - setPools: [{name: new, ipv4: 10.61.0.0/23, hostBits: 8, viaFlags: true}]
  - addNodes: [z]
  - sweep: {resources: [pools]}
  - startTarget
  - expect: {nodes: [z], from: new}
