apiVersion: ipamcheck/v1
kind: Scenario
name: retries-run-out
description: A target that gives up on a round of retries must not both free the block and write it later.
profile: faults
verifies: [FAULT-01]
sources: [kubernetes-sigs/cloud-provider-azure#4556]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - inject: {name: refusals, fault: {refuse: 500}, node: a, times: 4}
  - addNodes: [a]
  - expect: {nodes: [a], from: main}
  - fill: {served: 3}
  - finish
