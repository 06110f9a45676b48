apiVersion: ipamcheck/v1
kind: Scenario
name: deleted-pool-ignores-other-nodes
description: A deleted pool does not wait for a node that an overlapping pool served.
profile: cluster-cidr
verifies: [FIN-05]
pools:
  - {name: narrow, ipv4: 10.60.0.0/22, hostBits: 8, labels: {size: small}}
  - {name: wide, ipv4: 10.60.0.0/22, hostBits: 9, labels: {size: large}}
steps:
  - addNodes: {names: [small], labels: {size: small}}
  - addNodes: {names: [large], labels: {size: large}}
  - expect: {nodes: [small, large]}
  - deleteNodes: [small]
  - deletePools: [narrow]
  - expectPool: {name: narrow, is: gone}
