apiVersion: ipamcheck/v1
kind: Scenario
name: dual-stack-restart
description: A restarted target remembers both families. Forgetting the scarce one would serve too many.
profile: dual-stack
verifies: [DUAL-04]
table:
  ipv4-scarce: {ipv4: 10.60.0.0/22, ipv6: "fd00:60::/117"}
  ipv6-scarce: {ipv4: 10.60.0.0/21, ipv6: "fd00:60::/118"}
pools:
  - {name: dual, ipv4: $ipv4, ipv6: $ipv6, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b], from: dual}
  - restartTarget
  - fill: {served: 2, from: dual}
