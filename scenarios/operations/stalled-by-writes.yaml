apiVersion: ipamcheck/v1
kind: Scenario
name: stalled-by-writes
description: A replica that may not write something is not ready, and catches up once it may.
profile: operations
verifies: [OPS-07]
table:
  nodes:
    resource: nodes
    finalizers: []
    cause: cannot write to nodes
    warning: cannot write to the node
    event: {expectObjects: {apiVersion: v1, kind: Event, atLeast: 1, match: {reason: CIDRAssignmentFailed}, mentions: ["403"]}}
  finalizer:
    resource: pools
    finalizers: []
    cause: cannot write the finalizer
    warning: cannot write the pool's finalizer
    event: {expectObjects: {apiVersion: v1, kind: Event, atLeast: 1, match: {reason: ClusterCIDRWriteFailed}, mentions: ["403"]}}
  status: {resource: pools, finalizers: [target], cause: cannot write the status, warning: cannot write the pool's status, event: {}}
  events: {resource: events, finalizers: [], cause: cannot write Events, warning: cannot record an Event, event: {}}
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8, labels: {zone: east}, finalizers: $finalizers}
steps:
  - inject: {name: refusals, fault: {refuse: 403}, resource: $resource}
  - startTarget
  - addNodes: {names: [a], labels: {zone: east}}
  - addNodes: [unselected]
  - expectEndpoint: {path: /readyz, status: 503, mentions: [$cause]}
  - expectEndpoint: {path: /metrics, lines: ['clustercidr_stalled{reason="WritesFailing"} 1'], mentions: ['code="403"']}
  - expectLog: {mentions: [WARN, $warning]}
  - $event
  - heal: [refusals]
  - expect: {nodes: [a], from: main}
  - expectObjects: {kind: ClusterCIDR, live: 1, match: {status: {nodes: 1}}}
  - expectObjects: {apiVersion: v1, kind: Event, atLeast: 1, match: {reason: CIDRNotAvailable}}
  - expectEndpoint: {path: /readyz}
  - expectEndpoint: {path: /metrics, lines: [clustercidr_allocation_duration_seconds_count 1]}
