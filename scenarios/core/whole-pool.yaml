apiVersion: ipamcheck/v1
kind: Scenario
name: whole-pool
description: A pool of four blocks serves four nodes, and not a fifth.
profile: core
verifies: [CORE-03]
table:
  ipv4: {range: 10.60.0.0/22}
  ipv6: {range: "fd00:60::/118"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - fill: {served: 4, from: main}
