apiVersion: ipamcheck/v1
kind: Scenario
name: closed-pool
description: A closed pool serves nobody until it is opened, and so does one whose annotations cannot be read.
profile: operations
verifies: [OPS-02]
table:
  closed:
    annotations: {networking.x-k8s.io/cluster-cidr-closed: "True"}
    complaint: {}
  misspelt:
    annotations: {networking.x-k8s.io/cluster-cidr-closed: ture}
    complaint: {expectObjects: {apiVersion: v1, kind: Event, atLeast: 1, match: {reason: InvalidClusterCIDR}, mentions: [ture]}}
  bad-range:
    annotations: {networking.x-k8s.io/cluster-cidr-reserved: "10.60.1.0/24,10.60.2"}
    complaint: {expectObjects: {apiVersion: v1, kind: Event, atLeast: 1, match: {reason: InvalidClusterCIDR}, mentions: ['"10.60.2"']}}
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - patch: {kind: ClusterCIDR, name: main, merge: {metadata: {annotations: $annotations}}}
  - expectObjects: {kind: ClusterCIDR, live: 1, match: {status: {conditions: [{type: Ready, status: "False", reason: Closed}]}}}
  - addNodes: [a]
  - expect: {nodes: [a], is: unserved}
  - expectObjects: {apiVersion: v1, kind: Event, atLeast: 1, match: {reason: CIDRNotAvailable}, mentions: [main, it is closed]}
  - $complaint
  - patch:
      kind: ClusterCIDR
      name: main
      merge:
        metadata:
          annotations: {networking.x-k8s.io/cluster-cidr-closed: "false", networking.x-k8s.io/cluster-cidr-reserved: null}
  - expect: {nodes: [a], from: main}
