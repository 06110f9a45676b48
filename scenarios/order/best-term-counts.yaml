apiVersion: ipamcheck/v1
kind: Scenario
name: best-term-counts
description: A selector ranks by its best matching term, not by its first, its longest or their sum.
profile: order
verifies: [ORD-02]
pools:
  - name: a-many-short-terms
    ipv4: 10.60.0.0/23
    hostBits: 8
    selector:
      - matchExpressions: [&zone {key: zone, operator: Exists}]
      - matchExpressions: [&rack {key: rack, operator: Exists}]
      - matchExpressions: [&size {key: size, operator: Exists}]
      - matchExpressions: [{key: gpu, operator: DoesNotExist}]
  - name: b-best-term
    ipv4: 10.61.0.0/22
    hostBits: 8
    selector:
      - matchExpressions: [*zone]
      - matchExpressions: [*rack, *size]
  - name: c-long-term-unmatched
    ipv4: 10.62.0.0/23
    hostBits: 8
    selector:
      - matchExpressions: [*zone]
      - matchExpressions: [*rack, *size, {key: gpu, operator: Exists}]
steps:
  - addNodes: {count: 4, labels: {zone: east, rack: r1, size: small}}
  - expect: {from: b-best-term}
