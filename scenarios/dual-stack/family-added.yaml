apiVersion: ipamcheck/v1
kind: Scenario
name: family-added
description: When IPv6 is added, old nodes keep their IPv4 blocks and new nodes get both families.
profile: dual-stack
verifies: [DUAL-05]
pools:
  - {name: single, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b], from: single}
  - setPools:
      - {name: dual, ipv4: 10.60.0.0/22, ipv6: "fd00:60::/118", hostBits: 8}
  - fill: {served: 2, from: dual}
  - expect: {nodes: [a, b], is: unchanged}
