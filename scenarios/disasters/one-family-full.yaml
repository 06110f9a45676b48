apiVersion: ipamcheck/v1
kind: Scenario
name: one-family-full
description: A node that waits for one family must not use up the other.
profile: disasters
verifies: [DUAL-02]
# The hog leaves one block in one family and none in the other.
table:
  ipv4: {hogged: [10.60.0.0/23, "fd00:60::/120"]}
  ipv6: {hogged: [10.60.0.0/24, "fd00:60::/119"]}
pools:
  - {name: dual, ipv4: 10.60.0.0/23, ipv6: "fd00:60::/119", hostBits: 8}
steps:
  - addNodes: {names: [hog], blocks: $hogged}
  - startTarget
  - addNodes: [late]
  - expect: {nodes: [late], is: unserved}
  - deleteNodes: [late]
  - expect: {nodes: [hog], is: unchanged}
  - deleteNodes: [hog]
  - fill: {served: 2, from: dual}
