apiVersion: ipamcheck/v1
kind: Scenario
name: rolling-replacement
description: Replacing every node twice over, three at a time, costs no capacity.
profile: core
verifies: [CORE-11]
sources: [antrea-io/antrea#7893]
table:
  ipv4: {range: 10.60.0.0/20}
  ipv6: {range: "fd00:60::/116"}
pools:
  - {name: main, range: $range, hostBits: 8}
steps:
  - addNodes: 12
  - expect: {from: main}
  - churn: {nodes: ["node-*"], batch: 3, rounds: 8}
  - fill: {served: 4}
