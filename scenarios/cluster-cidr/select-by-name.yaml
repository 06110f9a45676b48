apiVersion: ipamcheck/v1
kind: Scenario
name: select-by-name
description: A pool picks its nodes by name.
profile: cluster-cidr
verifies: [SEL-03]
table:
  in: {requirement: {key: metadata.name, operator: In, values: [chosen]}}
  not-in: {requirement: {key: metadata.name, operator: NotIn, values: [other]}}
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8, selector: [{matchFields: [$requirement]}]}
steps:
  - addNodes: [chosen]
  - expect: {nodes: [chosen], from: main}
  - addNodes: [other]
  - expect: {nodes: [other], is: unserved}
