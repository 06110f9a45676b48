apiVersion: ipamcheck/v1
kind: Scenario
name: api-no-dropped-fields
description: No field of a stored spec can be removed.
profile: cluster-cidr
verifies: [API-04]
sources: [kubernetes-sigs/node-ipam-controller#22]
pools: []
steps:
  - apply:
      object:
        kind: ClusterCIDR
        metadata: {name: full}
        spec:
          perNodeHostBits: 8
          ipv4: 10.60.0.0/22
          ipv6: "fd00:60::/118"
          nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]}
  - patch: {kind: ClusterCIDR, name: full, merge: {spec: {ipv4: null}}, refused: true}
  - patch: {kind: ClusterCIDR, name: full, merge: {spec: {ipv6: null}}, refused: true}
  - patch: {kind: ClusterCIDR, name: full, merge: {spec: {nodeSelector: null}}, refused: true}
