apiVersion: ipamcheck/v1
kind: Scenario
name: crd-deleted
description: No pool holds up the deletion of its CRD, and the target then tells how to put that back.
profile: operations
verifies: [OPS-07]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a]}
  - delete: &crd {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: clustercidrs.networking.x-k8s.io}
  - expectObjects: {<<: *crd, live: 0, terminating: 0}
  - expectEndpoint: {path: /readyz, status: 503, mentions: [clustercidr-controller crd]}
