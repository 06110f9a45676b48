# The allocator's own kinds. Both vendor-style targets install both, so that they share clusters.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: addresspools.mutants.example.com}
spec:
  group: mutants.example.com
  names: {kind: AddressPool, plural: addresspools}
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [cidrs, hostBits]
              properties:
                cidrs: {type: array, items: {type: string}}
                hostBits: {type: integer}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: allotments.mutants.example.com}
spec:
  group: mutants.example.com
  names: {kind: Allotment, plural: allotments}
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [nodeUID, cidrs]
              properties:
                nodeUID: {type: string}
                cidrs: {type: array, items: {type: string}}
