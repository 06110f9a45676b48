apiVersion: ipamcheck/v1
kind: Scenario
name: slow-lease
description: Writes to nodes go many at once, and make way when the Lease is slow to answer.
profile: operations
verifies: [OPS-12]
pools:
  - {name: main, ipv4: 10.60.0.0/21, hostBits: 8}
steps:
  - expectEndpoint: {path: /metrics, lines: [clustercidr_write_window 32]}
  - inject: {name: slow-nodes, fault: holdWrite}
  - addNodes: 8
  - awaitFault: {name: slow-nodes, hits: 8}
  - inject: {name: slow-lease, fault: holdWrite, resource: leases, times: 1}
  - expectLog: {mentions: [the lease is slow to answer]}
  - heal: [slow-nodes, slow-lease]
  - expect: {from: main}
