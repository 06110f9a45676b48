apiVersion: ipamcheck/v1
kind: Scenario
name: terminating-pool-serves-nobody
description: A deleted pool hands out no more blocks, though it has room.
profile: cluster-cidr
verifies: [FIN-04]
table:
  no-selector: {pool: {name: main, ipv4: 10.60.0.0/22, hostBits: 8}}
  selector: {pool: {name: main, ipv4: 10.60.0.0/22, hostBits: 8, labels: {zone: east}}}
pools: [$pool]
steps:
  - addNodes: {names: [a], labels: {zone: east}}
  - expect: {nodes: [a], from: main}
  - deletePools: [main]
  - fill: {served: 0, labels: {zone: east}}
