apiVersion: ipamcheck/v1
kind: Scenario
name: recreated-while-down
description: While the target is down, a node is made anew and its old block passes to another.
profile: core
verifies: [CORE-20]
table:
  ipv4: {range: 10.60.0.0/23, first: 10.60.0.0/24, second: 10.60.1.0/24}
  ipv6: {range: "fd00:60::/119", first: "fd00:60::/120", second: "fd00:60::100/120"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  # While the placeholder has the second block, the target can only choose the first.
  - addNodes: {names: [placeholder], blocks: [$second]}
  - startTarget
  - addNodes: [a]
  - expect: {nodes: [a]}
  - killTarget
  - deleteNodes: [a, placeholder]
  - addNodes: {names: [heir], blocks: [$first]}
  - addNodes: [a]
  - startTarget
  - expect: {nodes: [a], from: main}
  - fill: {served: 0}
