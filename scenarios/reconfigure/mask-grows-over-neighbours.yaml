apiVersion: ipamcheck/v1
kind: Scenario
name: mask-grows-over-neighbours
description: A wide block comes free when the last narrow block in it does, and no sooner.
profile: reconfigure
verifies: [RECONF-01]
sources: [kubernetes/kubernetes#90922]
# The blocks are preset, so that they share a wide block wherever the target would have put them.
table:
  ipv4: {range: 10.60.0.0/22, low: 10.60.2.0/24, high: 10.60.3.0/24}
  ipv6: {range: "fd00:60::/118", low: "fd00:60::200/120", high: "fd00:60::300/120"}
pools:
  - {name: narrow, range: $range, hostBits: 8}
steps:
  - addNodes: {names: [low], blocks: [$low]}
  - addNodes: {names: [high], blocks: [$high]}
  - startTarget
  - setPools:
      - {name: wide, range: $range, hostBits: 9}
  - deleteNodes: [low]
  - fill: {served: 1, from: wide}
  - deleteNodes: [high]
  - fill: {served: 1, from: wide}
