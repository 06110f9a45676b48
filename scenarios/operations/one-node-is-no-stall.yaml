apiVersion: ipamcheck/v1
kind: Scenario
name: one-node-is-no-stall
description: A replica stays ready while only one node refuses its writes.
profile: operations
verifies: [OPS-10]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - inject: {name: policy, fault: {refuse: 403}, object: stuck}
  - addNodes: [stuck]
  - expectEndpoint: {path: /readyz, status: 503, mentions: [cannot write to nodes]}
  - addNodes: [a]
  - expect: {nodes: [a]}
  - inject: {name: policy-later, fault: {refuse: 403}, object: stuck}
  - heal: [policy]
  - awaitFault: {name: policy-later, hits: 2}
  - expectEndpoint: {path: /readyz, for: 2s}
  - expectEndpoint: {path: /metrics, lines: [clustercidr_write_window 32]}
