apiVersion: ipamcheck/v1
kind: Scenario
name: foreign-finalizer
description: The target adds and removes its own finalizer without touching another party's.
profile: cluster-cidr
verifies: [FIN-07]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8, finalizers: [example.com/backup]}
steps:
  - addNodes: [a]
  - expect: {nodes: [a], from: main}
  - deleteNodes: [a]
  - expectPool: {name: main, is: protected}
  - deletePools: [main]
  - expectPool: {name: main, is: terminating, finalizers: [example.com/backup]}
