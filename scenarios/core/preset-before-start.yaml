apiVersion: ipamcheck/v1
kind: Scenario
name: preset-before-start
description: A block that was assigned before the target started is taken until its node goes.
profile: core
verifies: [CORE-07]
table:
  ipv4: {range: 10.60.0.0/22, block: 10.60.1.0/24}
  ipv6: {range: "fd00:60::/118", block: "fd00:60::100/120"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: {names: [preset], blocks: [$block]}
  - startTarget
  - fill: {served: 3}
  - deleteNodes: [preset]
  - fill: {served: 1}
