apiVersion: ipamcheck/v1
kind: Scenario
name: two-sizes-in-one-range
description: Two pools cut one range into different sizes, and each keeps clear of the other's blocks.
profile: cluster-cidr
verifies: [POOL-03]
pools:
  - {name: narrow, ipv4: 10.60.0.0/22, hostBits: 8, labels: {size: small}}
  - {name: wide, ipv4: 10.60.0.0/22, hostBits: 9, labels: {size: large}}
steps:
  - addNodes: {names: [small], labels: {size: small}}
  - expect: {nodes: [small], from: narrow}
  - fill: {served: 1, from: wide, labels: {size: large}}
  - fill: {served: 1, from: narrow, labels: {size: small}}
  - deleteNodes: [small, "fill-*"]
  - fill: {served: 2, from: wide, labels: {size: large}}
