apiVersion: ipamcheck/v1
kind: Scenario
name: service-cidr-is-immutable
description: The only change that a ServiceCIDR allows is a second family at the end.
profile: control-plane
verifies: [CP-06]
sources: ["KEP-1880"]
steps:
  - addServiceCIDRs:
      - {name: extra, ranges: [10.97.0.0/28]}
  - patch:
      <<: &extra {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, name: extra}
      merge: {spec: {cidrs: [10.97.0.0/27]}}
      refused: true
  - patch: {<<: *extra, merge: {spec: {cidrs: [10.97.0.0/28, 10.98.0.0/28]}}, refused: true}
  - patch: {<<: *extra, merge: {spec: {cidrs: ["fd00:10:97::/124", 10.97.0.0/28]}}, refused: true}
  - patch: {<<: *extra, merge: {spec: {cidrs: [10.97.0.0/28, "fd00:10:97::/124"]}}}
  - patch: {<<: *extra, merge: {spec: {cidrs: [10.97.0.0/28]}}, refused: true}
