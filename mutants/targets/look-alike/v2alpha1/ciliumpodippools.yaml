# Stands in for Cilium's definition, of which it has only the names.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ciliumpodippools.cilium.io}
spec:
  group: cilium.io
  names: {kind: CiliumPodIPPool, plural: ciliumpodippools}
  scope: Cluster
  versions:
    - name: v2alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
