apiVersion: ipamcheck/v1
kind: Scenario
name: node-cannot-be-fenced
description: A new leader that may not write to one waiting node outwaits its predecessor's writes, and then serves.
profile: operations
verifies: [OPS-10]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
replicas: 2
steps:
  - inject: {name: policy, fault: {refuse: 403}, object: stuck}
  - addNodes: [stuck]
  - awaitFault: {name: policy}
  - killReplica: leader
  - expectEndpoint: {path: /readyz, status: 503, mentions: [a write of the previous leader may still land]}
  # A list proves nothing until those writes have run out.
  - inject: {name: expired, fault: expireWatch}
  - addNodes: [a]
  - expect: {nodes: [a], is: unserved, for: 20s}
  - expect: {nodes: [a], from: main}
  - expectEndpoint: {path: /metrics, lines: ['clustercidr_stalled{reason="AwaitingPredecessor"} 0']}
