apiVersion: ipamcheck/v1
kind: Scenario
name: terms-are-alternatives
description: Matching either term of a selector is enough.
profile: cluster-cidr
verifies: [SEL-02]
pools:
  - name: main
    ipv4: 10.60.0.0/22
    hostBits: 8
    selector:
      - matchExpressions: [{key: zone, operator: In, values: [east]}]
      - matchExpressions: [{key: rack, operator: In, values: [r1]}]
steps:
  - addNodes: {names: [by-zone], labels: {zone: east}}
  - addNodes: {names: [by-rack], labels: {rack: r1}}
  - expect: {nodes: [by-zone, by-rack], from: main}
  - fill: {served: 0, labels: {zone: west, rack: r2}}
