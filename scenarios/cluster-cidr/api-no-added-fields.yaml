apiVersion: ipamcheck/v1
kind: Scenario
name: api-no-added-fields
description: A field that was left out cannot be added later.
profile: cluster-cidr
verifies: [API-04]
sources: [kubernetes-sigs/node-ipam-controller#22]
pools: []
steps:
  - apply:
      object: {kind: ClusterCIDR, metadata: {name: ipv4-only}, spec: {perNodeHostBits: 8, ipv4: 10.60.0.0/22}}
  - apply:
      object: {kind: ClusterCIDR, metadata: {name: ipv6-only}, spec: {perNodeHostBits: 8, ipv6: "fd00:61::/118"}}
  - patch: {kind: ClusterCIDR, name: ipv4-only, merge: {spec: {ipv6: "fd00:60::/118"}}, refused: true}
  - patch: {kind: ClusterCIDR, name: ipv6-only, merge: {spec: {ipv4: 10.61.0.0/22}}, refused: true}
  - patch:
      kind: ClusterCIDR
      name: ipv4-only
      merge: {spec: {nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]}}}
      refused: true
