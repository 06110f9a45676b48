# The shape of node-ipam-controller's CRD: no status, no perNodeHostBitsIPv6, and no rules to keep nonsense out.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustercidrs.networking.x-k8s.io
spec:
  group: networking.x-k8s.io
  names: {kind: ClusterCIDR, listKind: ClusterCIDRList, plural: clustercidrs, singular: clustercidr}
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
              required: [perNodeHostBits]
              properties:
                ipv4: {type: string}
                ipv6: {type: string}
                perNodeHostBits: {type: integer}
                nodeSelector: {type: object, x-kubernetes-preserve-unknown-fields: true}
