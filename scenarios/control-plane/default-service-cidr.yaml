apiVersion: ipamcheck/v1
kind: Scenario
name: default-service-cidr
description: The API server publishes its flag as a ServiceCIDR, which is ready.
profile: control-plane
verifies: [CP-01]
sources: ["KEP-1880"]
steps:
  - expectDefaultServiceCIDR
  - expectObjects:
      apiVersion: networking.k8s.io/v1
      kind: ServiceCIDR
      name: kubernetes
      match: {status: {conditions: [{type: Ready, status: "True"}]}}
      live: 1
