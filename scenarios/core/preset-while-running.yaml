apiVersion: ipamcheck/v1
kind: Scenario
name: preset-while-running
description: A block that a node brings along is taken until that node goes.
profile: core
verifies: [CORE-07]
table:
  ipv4: {range: 10.60.0.0/22, block: 10.60.1.0/24}
  ipv6: {range: "fd00:60::/118", block: "fd00:60::100/120"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: {names: [preset], blocks: [$block]}
  - expect: {nodes: [preset], is: unchanged}
  - fill: {served: 3}
  - deleteNodes: [preset]
  - fill: {served: 1}
