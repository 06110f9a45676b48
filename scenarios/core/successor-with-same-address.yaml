apiVersion: ipamcheck/v1
kind: Scenario
name: successor-with-same-address
description: A replacement may have the address and the host name of a node that still exists.
profile: core
verifies: [CORE-22]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: {names: [old, new], addresses: [198.19.9.1], labels: {kubernetes.io/hostname: worker}}
  - expect: {from: main}
  - deleteNodes: [old]
  - fill: {served: 3}
