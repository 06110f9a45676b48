apiVersion: ipamcheck/v1
kind: Scenario
name: preset-while-down
description: A block that was free when the target stopped has a holder when it starts again.
profile: core
verifies: [CORE-20]
table:
  ipv4: {range: 10.60.0.0/23, block: 10.60.1.0/24}
  ipv6: {range: "fd00:60::/119", block: "fd00:60::100/120"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  # The placeholder keeps the target from choosing the block that is preset later.
  - addNodes: {names: [placeholder], blocks: [$block]}
  - startTarget
  - addNodes: [a]
  - expect: {nodes: [a]}
  - deleteNodes: [placeholder]
  - expect: {nodes: [a], is: unchanged}
  - stopTarget
  - addNodes: {names: [preset], blocks: [$block]}
  - startTarget
  - fill: {served: 0}
