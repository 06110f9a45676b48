apiVersion: ipamcheck/v1
kind: Scenario
name: warnings-are-not-repeated
description: A trouble is raised once, by the leader, and again when its cause has changed.
profile: operations
verifies: [OPS-06]
pools:
  - {name: main, ipv4: 10.60.0.0/24, hostBits: 8, labels: {zone: east}}
replicas: 2
steps:
  - addNodes: {names: [holder], labels: {zone: east}}
  - expect: {nodes: [holder]}
  - addNodes: [a]
  - expect: {nodes: [a], is: unserved, event: true}
  - expectObjects: &event {apiVersion: v1, kind: Event, live: 1, match: {reason: CIDRNotAvailable, involvedObject: {name: a}}}
  - updateNodes: {nodes: [a], labels: {zone: east}}
  - expectObjects: {<<: *event, mentions: [is full]}
  - expectObjects: {<<: *event, mentions: [No ClusterCIDR selects]}
