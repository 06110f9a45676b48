apiVersion: ipamcheck/v1
kind: Scenario
name: mask-grows-fourfold
description: After /26s give way to /24s, a /24 with one /26 left in it is still taken.
profile: reconfigure
verifies: [RECONF-01]
sources: [kubernetes/kubernetes#70957]
pools:
  - {name: narrow, ipv4: 10.60.0.0/23, hostBits: 6}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b], from: narrow}
  - setPools:
      - {name: wide, ipv4: 10.60.0.0/23, hostBits: 8}
  - deleteNodes: [a]
  - fill: {served: 1, from: wide}
