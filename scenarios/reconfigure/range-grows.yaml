apiVersion: ipamcheck/v1
kind: Scenario
name: range-grows
description: The range doubles downwards, which renumbers its blocks. Those that are held stay taken.
profile: reconfigure
verifies: [RECONF-03]
table:
  ipv4: {small: 10.60.2.0/23, large: 10.60.0.0/22}
  ipv6: {small: "fd00:60::200/119", large: "fd00:60::/118"}
pools:
  - {name: small, range: $small, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b], from: small}
  - setPools:
      - {name: large, range: $large, hostBits: 8}
  - fill: {served: 2, from: large}
