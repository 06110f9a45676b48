apiVersion: ipamcheck/v1
kind: Scenario
name: pools-by-zone
description: A pool with a selector serves its own nodes alone, and one without serves the rest.
profile: cluster-cidr
verifies: [SEL-01]
pools:
  - {name: east, ipv4: 10.60.0.0/23, hostBits: 8, labels: {zone: east}}
  - {name: anywhere, ipv4: 10.61.0.0/23, hostBits: 8}
steps:
  - fill: {served: 2, from: anywhere, labels: {zone: west}}
  - fill: {served: 2, from: east, labels: {zone: east}}
