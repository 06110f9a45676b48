apiVersion: ipamcheck/v1
kind: Scenario
name: api-bad-selectors
description: A selector that the scheduler could not evaluate is never stored.
profile: cluster-cidr
verifies: [API-05]
table:
  unknown-operator: {requirement: {key: zone, operator: Near, values: [east]}}
  in-without-values: {requirement: {key: zone, operator: In}}
  exists-with-values: {requirement: {key: zone, operator: Exists, values: [east]}}
  gt-with-two-values: {requirement: {key: cores, operator: Gt, values: ["8", "16"]}}
pools: []
steps:
  - apply:
      object:
        kind: ClusterCIDR
        metadata: {name: unsound}
        spec:
          perNodeHostBits: 8
          ipv4: 10.60.0.0/22
          nodeSelector: {nodeSelectorTerms: [{matchExpressions: [$requirement]}]}
      refused: true
