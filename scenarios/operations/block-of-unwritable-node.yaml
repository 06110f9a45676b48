apiVersion: ipamcheck/v1
kind: Scenario
name: block-of-unwritable-node
description: A block stays reserved for as long as an unanswered write can live, and then goes to a node that can take it.
profile: operations
verifies: [OPS-10]
pools:
  - {name: main, ipv4: 10.60.0.0/24, hostBits: 8}
steps:
  - inject: {name: timeout, fault: {refuse: 504}, node: stuck, times: 1}
  - inject: {name: policy, fault: {refuse: 403}, object: stuck}
  - addNodes: [stuck]
  - awaitFault: {name: policy}
  - addNodes: [a]
  - expect: {nodes: [a], is: unserved, for: 20s}
  - expect: {nodes: [a], from: main}
