apiVersion: ipamcheck/v1
kind: Scenario
name: stray-block
description: A block that belongs to no pool does not keep the target from starting.
profile: reconfigure
verifies: [RECONF-04]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: {names: [stray], blocks: [10.70.0.0/24]}
  - startTarget
  - fill: {served: 2, from: main}
