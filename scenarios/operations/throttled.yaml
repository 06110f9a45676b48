apiVersion: ipamcheck/v1
kind: Scenario
name: throttled
description: An API server that answers every write with 429 is left in peace.
profile: operations
verifies: [OPS-12]
pools:
  - {name: main, ipv4: 10.60.0.0/20, hostBits: 8}
steps:
  - expectEndpoint: {path: /metrics, lines: [clustercidr_write_window 32]}
  - inject: {name: overload, fault: {refuse: 429}}
  - addNodes: 16
  - expectEndpoint: {path: /metrics, lines: [clustercidr_write_window 1]}
  - awaitFault: {name: overload}
  - expectRequests: {for: 2s, atMost: 30}
  - heal: [overload]
  - expect: {from: main}
