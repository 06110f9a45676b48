apiVersion: ipamcheck/v1
kind: Scenario
name: range-moves
description: A node that is left in the old range does not keep the target from serving the new one.
profile: reconfigure
verifies: [RECONF-04]
sources:
  - kubernetes/kubernetes#82773
  - kubernetes-sigs/cloud-provider-azure#6670
  - kubernetes-sigs/node-ipam-controller#27
pools:
  - {name: old, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a], from: old}
  - setPools:
      - {name: new, ipv4: 10.61.0.0/23, hostBits: 8}
  - fill: {served: 2, from: new}
