apiVersion: ipamcheck/v1
kind: Scenario
name: sweep-service-cidr
description: The target starts with a node waiting, and a ServiceCIDR in its pool.
profile: service-cidr
verifies: [SVC-01]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - stopTarget
  - addServiceCIDRs: [{name: services, ranges: [10.60.0.0/23]}]
  - addNodes: [z]
  - sweep: {resources: [servicecidrs]}
  - startTarget
  - expect: {from: main}
