apiVersion: ipamcheck/v1
kind: Scenario
name: full-pool-passed-over
description: Nodes go on being served until every pool that matches them is full.
profile: cluster-cidr
verifies: [SEL-07]
pools:
  - {name: rack, ipv4: 10.60.0.0/24, hostBits: 8, labels: {zone: east, rack: r1}}
  - {name: zone, ipv4: 10.61.0.0/24, hostBits: 8, labels: {zone: east}}
  - {name: anywhere, ipv4: 10.62.0.0/24, hostBits: 8}
steps:
  - fill: {served: 3, from: [rack, zone, anywhere], labels: {zone: east, rack: r1}}
