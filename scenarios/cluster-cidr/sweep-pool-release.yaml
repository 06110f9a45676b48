apiVersion: ipamcheck/v1
kind: Scenario
name: sweep-pool-release
description: The last node of a deleted pool goes.
profile: cluster-cidr
verifies: [FIN-03]
pools:
  - {name: old, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [y]
  - expect: {from: old}
  - setPools: [{name: new, ipv4: 10.61.0.0/23, hostBits: 8}]
  - sweep: {resources: [pools]}
  - deleteNodes: [y]
  - expectPool: {name: old, is: gone}
  - finish
  - expectPool: {name: old, is: gone}
