apiVersion: ipamcheck/v1
kind: Scenario
name: deleted-pool-across-restart
description: A restarted target still knows that a deleted pool is in use.
profile: cluster-cidr
verifies: [FIN-02]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a], from: main}
  - deletePools: [main]
  - restartTarget
  - expectPool: {name: main, is: terminating}
