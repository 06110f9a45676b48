apiVersion: ipamcheck/v1
kind: Scenario
name: pool-status
description: The status and the gauges follow a pool from its first node to its deletion.
profile: operations
verifies: [OPS-01]
pools:
  - {name: main, ipv4: 10.60.0.0/22, ipv6: "fd00:60::/119", hostBits: 8, labels: {zone: east}}
  - {name: around, ipv4: 10.60.0.0/21, hostBits: 9, labels: {zone: west}}
  - {name: huge, ipv6: "fd01::/32", hostBits: 8, labels: {zone: north}}
steps:
  - addNodes: {names: [a], labels: {zone: east}}
  - expectObjects:
      kind: ClusterCIDR
      name: main
      live: 1
      match:
        status:
          capacity: 2
          used: 1
          nodes: 1
          conditions:
            - {type: Ready, status: "True", reason: Ready}
            - {type: Full, status: "False"}
            - {type: Terminating, status: "False"}
  - expectObjects: {kind: ClusterCIDR, name: around, live: 1, match: {status: {capacity: 4, used: 1, nodes: 0}}}
  - expectObjects: {kind: ClusterCIDR, name: huge, live: 1, match: {status: {capacity: 9007199254740992, used: 0}}}
  - expectEndpoint:
      path: /metrics
      lines: ['clustercidr_pool_capacity{pool="main"} 2.0', 'clustercidr_pool_used{pool="main"} 1.0']
  - addNodes: {names: [b], labels: {zone: east}}
  - expectObjects:
      kind: ClusterCIDR
      name: main
      live: 1
      match: {status: {used: 2, conditions: [{type: Ready, status: "False", reason: Full}, {type: Full, status: "True"}]}}
      mentions: ["Every block of fd00:60::/119"]
  - deletePools: [main]
  - expectObjects:
      kind: ClusterCIDR
      terminating: 1
      match: {status: {conditions: [{type: Ready, reason: Terminating}, {type: Terminating, status: "True"}]}}
      mentions: ["2 nodes are gone, such as a."]
  - expectObjects:
      {apiVersion: v1, kind: Event, atLeast: 1, match: {reason: ClusterCIDRInUse, involvedObject: {kind: ClusterCIDR, name: main}}}
  - deleteNodes: [a]
  - expectObjects: {kind: ClusterCIDR, terminating: 1, match: {status: {nodes: 1}}, mentions: [the node b is gone]}
  - deleteNodes: [b]
  - expectLog: {mentions: [released the deleted pool, main]}
