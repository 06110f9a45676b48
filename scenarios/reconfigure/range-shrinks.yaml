apiVersion: ipamcheck/v1
kind: Scenario
name: range-shrinks
description: The range is halved. Only a node in the half that remains frees a block by leaving.
profile: reconfigure
verifies: [RECONF-04]
pools:
  - {name: large, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: {names: [inside], blocks: [10.60.0.0/24]}
  - addNodes: {names: [outside], blocks: [10.60.2.0/24]}
  - startTarget
  - setPools:
      - {name: small, ipv4: 10.60.0.0/23, hostBits: 8}
  - deleteNodes: [outside]
  - fill: {served: 1, from: small}
  - deleteNodes: [inside]
  - fill: {served: 1, from: small}
