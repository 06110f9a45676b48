apiVersion: ipamcheck/v1
kind: Scenario
name: ip-address-repaired
description: A starting API server recreates the IPAddresses that a Service has lost.
profile: control-plane
verifies: [CP-07]
sources: ["KEP-1880"]
steps:
  - addServiceCIDRs:
      - {name: extra, ranges: [10.97.0.0/28, "fd00:10:97::/124"]}
  - addServices: [{name: a, addresses: [10.97.0.5, "fd00:10:97::5"]}]
  - expectIPAddresses
  - delete: {apiVersion: networking.k8s.io/v1, kind: IPAddress, name: 10.97.0.5}
  - delete: {apiVersion: networking.k8s.io/v1, kind: IPAddress, name: "fd00:10:97::5"}
  - restartAPIServer
  - expectIPAddresses
