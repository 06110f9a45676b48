apiVersion: ipamcheck/v1
kind: Scenario
name: mask-grows
description: A wider block must not cover a narrower one that is still held.
profile: reconfigure
verifies: [RECONF-01]
pools:
  - {name: narrow, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b], from: narrow}
  - setPools:                  # live where the target can, else by a restart
      - {name: wide, ipv4: 10.60.0.0/22, hostBits: 9}
  - deleteNodes: [b]
  - fill: {served: 1}          # add nodes until one stays unserved; exactly one fits
