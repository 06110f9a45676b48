apiVersion: ipamcheck/v1
kind: Scenario
name: pools-of-a-lax-crd
description: Each pool that a laxer CRD let in is told what is wrong with it, and the others serve.
profile: operations
verifies: [OPS-06]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - patch:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      name: clustercidrs.networking.x-k8s.io
      merge:
        spec:
          versions:
            - name: v1
              served: true
              storage: true
              subresources: {status: {}}
              schema:
                openAPIV3Schema:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties: {lax: {type: boolean, default: true}}
  # The default shows that the API server has taken up the new schema.
  - expectObjects: {kind: ClusterCIDR, name: main, live: 1, match: {lax: true}}
  - apply: {object: {kind: ClusterCIDR, metadata: {name: empty}, spec: {perNodeHostBits: 8}}}
  - apply: {object: {kind: ClusterCIDR, metadata: {name: garbled}, spec: {perNodeHostBits: eight, ipv4: 10.61.0.0/24}}}
  - apply: {object: {kind: ClusterCIDR, metadata: {name: swapped}, spec: {perNodeHostBits: 8, ipv4: "fd00:60::/120"}}}
  - apply: {object: {kind: ClusterCIDR, metadata: {name: narrow}, spec: {perNodeHostBits: 9, ipv4: 10.61.0.0/24}}}
  - apply:
      object:
        kind: ClusterCIDR
        metadata: {name: no-values}
        spec:
          <<: &small {perNodeHostBits: 8, ipv4: 10.61.0.0/24}
          nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: NotIn}]}]}
  - apply:
      object:
        kind: ClusterCIDR
        metadata: {name: by-uid}
        spec:
          <<: *small
          nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.uid, operator: NotIn, values: [x]}]}]}
  - apply: {object: {kind: ClusterCIDR, metadata: {name: selects-none}, spec: {<<: *small, nodeSelector: {nodeSelectorTerms: [{}]}}}}
  - expectObjects: {kind: ClusterCIDR, live: 6, match: {status: {conditions: [{type: Ready, status: "False", reason: Invalid}]}}}
  - expectObjects: {<<: &event {apiVersion: v1, kind: Event, atLeast: 1, match: {reason: InvalidClusterCIDR}}, mentions: [empty, neither]}
  - expectObjects: {<<: *event, mentions: [garbled, cannot be read]}
  - expectObjects: {<<: *event, mentions: [swapped, not an IPv4 CIDR]}
  - expectObjects: {<<: *event, mentions: [narrow, do not fit]}
  - expectObjects: {<<: *event, mentions: [no-values, NotIn]}
  - expectObjects: {<<: *event, mentions: [by-uid, only metadata.name]}
  - addNodes: [a]
  - expect: {nodes: [a], from: main}
