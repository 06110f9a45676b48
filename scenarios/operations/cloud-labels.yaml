apiVersion: ipamcheck/v1
kind: Scenario
name: cloud-labels
description: A node that its cloud has yet to label waits, unless it has the labels that matter.
profile: operations
verifies: [OPS-05]
pools:
  - {name: east, ipv4: 10.60.0.0/22, hostBits: 8, labels: {zone: east}}
  - {name: rest, ipv4: 10.61.0.0/22, hostBits: 8}
steps:
  - addNodes: {names: [unlabelled], taints: &new ["node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule"]}
  - addNodes: {names: [western], taints: *new, labels: {zone: west}}
  - addNodes: {names: [eastern], taints: *new, labels: {zone: east}}
  # A node that did not wait has a lower block than one that came after it.
  - addNodes: [later]
  - expectObjects: {apiVersion: v1, kind: Node, name: later, live: 1, match: {spec: {podCIDR: 10.61.1.0/24}}}
  - addNodes: {names: [later-east], labels: {zone: east}}
  - expectObjects: {apiVersion: v1, kind: Node, name: later-east, live: 1, match: {spec: {podCIDR: 10.60.1.0/24}}}
  - updateNodes: {nodes: [unlabelled], labels: {zone: east}}
  - expect: {nodes: [unlabelled], from: east}
