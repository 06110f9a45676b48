apiVersion: ipamcheck/v1
kind: Scenario
name: mask-grows-and-time-passes
description: A wide block with a narrow one in it stays taken for longer than it takes a freed block to come back.
profile: reconfigure
verifies: [RECONF-01]
sources: [kubernetes/kubernetes#90922]
pools:
  - {name: narrow, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: {names: [stays], blocks: [10.60.0.0/24]}
  - addNodes: {names: [neighbour], blocks: [10.60.1.0/24]}
  - addNodes: {names: [alone], blocks: [10.60.2.0/24]}
  - startTarget
  - setPools:
      - {name: wide, ipv4: 10.60.0.0/22, hostBits: 9}
  - deleteNodes: [neighbour]
  - deleteNodes: [alone]
  # However long the target rests a freed block, it has rested that long once this node is served.
  - fill: {served: 1}
