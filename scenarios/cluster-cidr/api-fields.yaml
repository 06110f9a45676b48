apiVersion: ipamcheck/v1
kind: Scenario
name: api-fields
description: A ClusterCIDR has no namespace, and keeps every field that it is given.
profile: cluster-cidr
verifies: [API-01]
sources: [KEP-2593]
pools: []
steps:
  - apply:
      object:
        kind: ClusterCIDR
        metadata: {name: complete}
        spec: &spec
          perNodeHostBits: 8
          ipv4: 10.60.0.0/22
          ipv6: "fd00:60::/118"
          nodeSelector:
            nodeSelectorTerms:
              - matchExpressions: [{key: zone, operator: In, values: [east]}]
                matchFields: [{key: metadata.name, operator: NotIn, values: [a]}]
  - expectObjects: {kind: ClusterCIDR, name: complete, match: {metadata: {namespace: null}, spec: *spec}, live: 1}
