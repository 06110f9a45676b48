apiVersion: ipamcheck/v1
kind: Scenario
name: term-needs-every-requirement
description: Meeting one of a term's two requirements is not enough.
profile: cluster-cidr
verifies: [SEL-02]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8, labels: {zone: east, rack: r1}}
steps:
  - addNodes: {names: [both], labels: {zone: east, rack: r1}}
  - expect: {nodes: [both], from: main}
  - fill: {served: 0, labels: {zone: east}}
  - fill: {served: 0, labels: {rack: r1}}
