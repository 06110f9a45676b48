apiVersion: ipamcheck/v1
kind: Scenario
name: hand-over
description: A leader that has stopped cleanly leaves its successor nothing to fence.
profile: operations
verifies: [OPS-09]
pools:
  - {name: main, ipv4: 10.60.0.0/24, hostBits: 8}
replicas: 2
steps:
  - addNodes: [a]
  - expect: {nodes: [a]}
  - addNodes: [late]
  - expectEndpoint: {replica: leader, path: /metrics, lines: [clustercidr_leader 1, clustercidr_waiting_nodes 1]}
  - expectEndpoint: {replica: standby, path: /metrics, lines: [clustercidr_leader 0, clustercidr_waiting_nodes 1]}
  - expectEndpoint: {replica: standby, path: /readyz}
  - stopReplica: leader
  - deleteNodes: [a]
  - expect: {nodes: [late]}
  - expectObjects:
      {apiVersion: v1, kind: Node, name: late, live: 1, match: {metadata: {annotations: {networking.x-k8s.io/cluster-cidr-fence: null}}}}
  - expectObjects:
      <<: &lease {apiVersion: coordination.k8s.io/v1, kind: Lease, namespace: kube-system, name: clustercidr-controller, live: 1}
      match: {metadata: {annotations: {networking.x-k8s.io/cluster-cidr-released: null}}, spec: {leaseTransitions: 1}}
  - stopTarget
  - expectObjects: {<<: *lease, match: {spec: {holderIdentity: null}}, mentions: [/1/settled]}
