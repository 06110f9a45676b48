apiVersion: ipamcheck/v1
kind: Scenario
name: node-address-in-pool
description: The pool covers the network of the nodes themselves.
profile: disasters
verifies: [DIS-03]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: {names: [a], addresses: [10.60.0.10]}
  - expect: {from: main}
  - fill: {served: 2}
