apiVersion: ipamcheck/v1
kind: Scenario
name: service-range-changes
description: A Service range takes every block that it touches, and gives them back when it moves.
profile: core
verifies: [CORE-13]
table:
  ipv4: {range: 10.60.0.0/22, twoBlocks: 10.60.0.0/23, partOfABlock: 10.60.1.64/26}
  ipv6: {range: "fd00:60::/118", twoBlocks: "fd00:60::/119", partOfABlock: "fd00:60::140/122"}
pools:
  - {name: main, range: $range, hostBits: 8}
serviceRanges: [$twoBlocks]
steps:
  - fill: {served: 2}
  - setServiceRanges: [$partOfABlock]
  - fill: {served: 1}
