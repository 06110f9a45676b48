apiVersion: ipamcheck/v1
kind: Scenario
name: deleted-selective-pool-across-restart
description: A deleted pool with a selector stays across a restart, and its successor leaves its blocks alone.
profile: cluster-cidr
verifies: [FIN-02]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8, labels: {zone: east}}
steps:
  - addNodes: {names: [a], labels: {zone: east}}
  - expect: {nodes: [a], from: main}
  - deletePools: [main]
  - restartTarget
  - expectPool: {name: main, is: terminating}
  - addPools: [{name: next, ipv4: 10.60.0.0/23, hostBits: 8, labels: {zone: east}}]
  - fill: {served: 1, from: next, labels: {zone: east}}
