apiVersion: ipamcheck/v1
kind: Scenario
name: block-held-twice
description: A block that two nodes hold stays taken until both are gone.
profile: disasters
verifies: [CORE-16]
table:
  ipv4: {range: 10.60.0.0/22, block: 10.60.1.0/24}
  ipv6: {range: "fd00:60::/118", block: "fd00:60::100/120"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: {names: [first], blocks: [$block]}
  - addNodes: {names: [second], blocks: [$block]}
  - startTarget
  - expect: {nodes: [first, second], is: unchanged}
  - deleteNodes: [first]
  - fill: {served: 3}
  - deleteNodes: [second]
  - fill: {served: 1}
