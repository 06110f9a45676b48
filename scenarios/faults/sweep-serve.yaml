apiVersion: ipamcheck/v1
kind: Scenario
name: sweep-serve
description: A node gets the last block.
profile: faults
verifies: [FAULT-16, FAULT-01, FAULT-02, FAULT-03, FAULT-04, FAULT-12, FAULT-14]
table:
  ipv4: {pool: {name: main, ipv4: 10.60.0.0/23, hostBits: 8}, sweep: {pairs: true}}
  dual-stack: {pool: {name: main, ipv4: 10.60.0.0/23, ipv6: "fd00:60::/119", hostBits: 8}, sweep: {resources: [blocks]}}
pools: [$pool]
steps:
  - addNodes: [y]
  - expect: {from: main}
  - sweep: $sweep
  - addNodes: [z]
  - expect: {from: main}
