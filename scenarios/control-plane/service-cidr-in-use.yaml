apiVersion: ipamcheck/v1
kind: Scenario
name: service-cidr-in-use
description: A deleted ServiceCIDR hands out nothing, and stays for an address that no other covers.
profile: control-plane
verifies: [CP-05]
sources: ["KEP-1880"]
steps:
  - addServiceCIDRs:
      - {name: needed, ranges: [10.97.0.0/28, "fd00:10:97::/124"]}
      - {name: covered, ranges: [10.98.0.0/29, "fd00:10:98::/125"]}
      - {name: cover, ranges: [10.98.0.0/28, "fd00:10:98::/124"]}
  - expectObjects:
      <<: &kind {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR}
      name: "{needed,covered,cover}"
      match: {status: {conditions: [{type: Ready, status: "True"}]}}
      live: 3
  - addServices:
      - {name: a, addresses: [10.97.0.5, "fd00:10:97::5"]}
      - {name: b, addresses: [10.98.0.5, "fd00:10:98::5"]}
  - delete: {<<: *kind, name: needed}
  - delete: {<<: *kind, name: covered}
  - addServices: [{name: late, addresses: [10.97.0.6, "fd00:10:97::6"], refused: true}]
  # When the later of the two has gone, the grace period of the earlier is over as well.
  - expectObjects: {<<: *kind, name: covered, live: 0, terminating: 0}
  - expectObjects: {<<: *kind, name: needed, terminating: 1}
  - deleteServices: [a]
  - expectObjects: {<<: *kind, name: needed, live: 0, terminating: 0}
