apiVersion: ipamcheck/v1
kind: Scenario
name: warnings-of-waiting-nodes
description: Each node that waits is told why, and counted.
profile: operations
verifies: [OPS-06]
pools:
  - {name: east, ipv4: 10.60.0.0/24, hostBits: 8, labels: {zone: east}}
  - {name: west, ipv4: 10.61.0.0/23, hostBits: 8, labels: {zone: west}}
steps:
  - addNodes: {names: [a], labels: {zone: east}}
  - addNodes: {names: [b], labels: {zone: west}}
  - expect: {nodes: [a, b]}
  - deletePools: [west]
  - addNodes: [unselected]
  - addNodes: {names: [crowded], labels: {zone: east}}
  - addNodes: {names: [late], labels: {zone: west}}
  - expectObjects:
      <<: &event {apiVersion: v1, kind: Event, atLeast: 1}
      match: {type: Warning, reason: CIDRNotAvailable, involvedObject: {kind: Node, name: unselected}}
      mentions: [No ClusterCIDR selects]
  - expectObjects: {<<: *event, match: {reason: CIDRNotAvailable, involvedObject: {name: crowded}}, mentions: [is full]}
  - expectObjects: {<<: *event, match: {reason: CIDRNotAvailable, involvedObject: {name: late}}, mentions: [west, was deleted]}
  - expectLog: {mentions: [WARN, CIDRNotAvailable, nodes, crowded]}
  - expectEndpoint:
      path: /metrics
      lines: [clustercidr_waiting_nodes 3, clustercidr_conflicting_nodes 0]
      mentions: ['clustercidr_warnings_total{reason="CIDRNotAvailable"}']
  - expectEndpoint: {path: /readyz}
  - deleteNodes: [a, unselected]
  - expectEndpoint: {path: /metrics, lines: [clustercidr_waiting_nodes 1]}
