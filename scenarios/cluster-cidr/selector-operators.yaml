apiVersion: ipamcheck/v1
kind: Scenario
name: selector-operators
description: Each operator admits one node and turns away another, as it would in a pod's node affinity.
profile: cluster-cidr
verifies: [SEL-04]
table:
  in: {requirement: {key: zone, operator: In, values: [east, west]}, fits: {zone: west}, misfits: {zone: north}}
  not-in: {requirement: {key: zone, operator: NotIn, values: [east, west]}, fits: {zone: north}, misfits: {zone: west}}
  not-in-unset: {requirement: {key: zone, operator: NotIn, values: [east]}, fits: {rack: r1}, misfits: {zone: east}}
  exists: {requirement: {key: gpu, operator: Exists}, fits: {gpu: ""}, misfits: {rack: r1}}
  does-not-exist: {requirement: {key: gpu, operator: DoesNotExist}, fits: {rack: r1}, misfits: {gpu: ""}}
  # Numbers are compared as numbers, and strictly.
  gt: {requirement: {key: cores, operator: Gt, values: ["8"]}, fits: {cores: "16"}, misfits: {cores: "8"}}
  lt: {requirement: {key: cores, operator: Lt, values: ["16"]}, fits: {cores: "8"}, misfits: {cores: "16"}}
  lt-text: {requirement: {key: cores, operator: Lt, values: ["16"]}, fits: {cores: "0"}, misfits: {cores: few}}
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8, selector: [{matchExpressions: [$requirement]}]}
steps:
  - addNodes: {names: [a], labels: $fits}
  - expect: {nodes: [a], from: main}
  - fill: {served: 0, labels: $misfits}
