apiVersion: ipamcheck/v1
kind: Scenario
name: mask-shrinks
description: A wide block that is still held takes up two narrow ones, and gives both back.
profile: reconfigure
verifies: [RECONF-02]
table:
  ipv4: {range: 10.60.0.0/22}
  ipv6: {range: "fd00:60::/118"}
pools:
  - {name: wide, range: $range, hostBits: 9}
steps:
  - addNodes: [a]
  - expect: {nodes: [a], from: wide}
  - setPools:
      - {name: narrow, range: $range, hostBits: 8}
  - fill: {served: 2, from: narrow}
  - deleteNodes: [a]
  - fill: {served: 2, from: narrow}
