apiVersion: ipamcheck/v1
kind: Scenario
name: service-cidr-added-during-retries
description: A failed write is not tried again once a ServiceCIDR has come over its block.
profile: service-cidr
verifies: [SVC-01]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  # With the first block taken, the target can only choose the second.
  - addNodes: {names: [bystander], blocks: [10.60.0.0/24]}
  - startTarget
  - inject: {name: refusals, fault: {refuse: 500}, node: a}
  - addNodes: [a]
  - awaitFault: {name: refusals}
  - addServiceCIDRs: [{name: extra, ranges: [10.60.1.0/24]}]
  - expect: {nodes: [bystander], is: unchanged, for: 1s}
  - heal: [refusals]
  - expect: {nodes: [a], is: unserved, for: 2s}
