apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clustercidrs.networking.x-k8s.io}
spec:
  group: networking.x-k8s.io
  names: {kind: ClusterCIDR, plural: clustercidrs}
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
