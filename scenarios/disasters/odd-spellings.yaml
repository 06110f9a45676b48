apiVersion: ipamcheck/v1
kind: Scenario
name: odd-spellings
description: The API server stores a block as it was typed, and it is taken all the same.
profile: disasters
verifies: [CORE-17]
table:
  ipv4-host-bits: {range: 10.60.0.0/22, block: 10.60.1.5/24}
  leading-zeros: {range: 10.60.0.0/22, block: 010.060.001.0/24} # decimal, not octal
  ipv4-mapped: {range: 10.60.0.0/22, block: "::ffff:10.60.1.0/120"}
  ipv6-host-bits: {range: "fd00:60::/118", block: "fd00:60::105/120"}
  upper-case: {range: "fd00:60::/118", block: "FD00:0060:0::100/120"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: {names: [preset], blocks: [$block]}
  - startTarget
  - fill: {served: 3}
  - deleteNodes: [preset]
  - fill: {served: 1}
