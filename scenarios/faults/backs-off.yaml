apiVersion: ipamcheck/v1
kind: Scenario
name: backs-off
description: While its writes or its reads keep failing, the target does not hammer the API server.
profile: faults
verifies: [FAULT-09]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - inject: {name: refusals, fault: {refuse: 500}, node: a}
  - addNodes: [a]
  - awaitFault: {name: refusals}
  - expectRequests: {for: 2s, atMost: 60}
  - heal: [refusals]
  - expect: {nodes: [a], from: main}
  - inject: {name: unreadable, fault: {refuse: 500}, verbs: [list, watch]}
  - inject: {name: expired, fault: expireWatch, optional: true}
  - awaitFault: {name: unreadable}
  - expectRequests: {for: 2s, atMost: 60}
