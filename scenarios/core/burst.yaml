apiVersion: ipamcheck/v1
kind: Scenario
name: burst
description: Thirty-two nodes that arrive at once share out thirty-two blocks.
profile: core
verifies: [CORE-11]
table:
  ipv4: {range: 10.60.0.0/19}
  ipv6: {range: "fd00:60::/115"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: 32
  - expect: {from: main}
  - fill: {served: 0}
