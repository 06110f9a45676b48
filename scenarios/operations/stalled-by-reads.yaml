apiVersion: ipamcheck/v1
kind: Scenario
name: stalled-by-reads
description: A replica that cannot read what it needs is alive but not ready, and says so everywhere.
profile: operations
verifies: [OPS-07]
table:
  pools: {resource: pools, cause: not watching ClusterCIDRs, gauge: 'clustercidr_stalled{reason="StaleView"} 1'}
  lease: {resource: leases, cause: cannot read or write the lease, gauge: 'clustercidr_stalled{reason="LeaseUnreachable"} 1'}
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - inject: {name: refusals, fault: {refuse: 500}, verbs: [get, list, watch], resource: $resource}
  - addNodes: [a]
  - startTarget: {wait: false}
  - expectEndpoint: {path: /readyz, status: 503, mentions: [$cause, "500"]}
  - expectEndpoint: {path: /healthz}
  - expectEndpoint: {path: /metrics, lines: [$gauge, 'clustercidr_stalled{reason="WritesFailing"} 0', clustercidr_waiting_nodes 1]}
  - expectLog: {mentions: [WARN, will keep trying]}
  - expectLog: {mentions: [WARN, "stalled:", $cause]}
  - expectObjects:
      {apiVersion: v1, kind: Event, atLeast: 1, match: {reason: AllocationStalled, involvedObject: {name: a}}, mentions: [$cause]}
  - heal: [refusals]
  - expect: {nodes: [a], from: main}
  - expectEndpoint: {path: /readyz}
  - expectEndpoint:
      path: /metrics
      lines: ['clustercidr_stalled{reason="StaleView"} 0', 'clustercidr_stalled{reason="LeaseUnreachable"} 0']
  - expectLog: {mentions: [no longer stalled]}
