apiVersion: ipamcheck/v1
kind: Scenario
name: blocks-off-byte-boundaries
description: Block numbers that straddle two bytes of the address are all handed out.
profile: core
verifies: [CORE-03]
table:
  ipv4: {range: 10.60.6.0/23}
  ipv6: {range: "fd00:60::600/119"}
pools:
  - {name: main, range: $range, hostBits: 6}
steps:
  - fill: {served: 8, from: main}
