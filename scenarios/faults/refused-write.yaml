apiVersion: ipamcheck/v1
kind: Scenario
name: refused-write
description: A node whose write was refused is served all the same, and no block is lost.
profile: faults
verifies: [FAULT-01]
table:
  conflict: {status: 409}
  throttled: {status: 429}
  server-error: {status: 500}
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - inject: {name: refusal, fault: {refuse: $status}, node: a, times: 1}
  - addNodes: [a]
  - expect: {nodes: [a], from: main}
  - fill: {served: 3}
