apiVersion: ipamcheck/v1
kind: Scenario
name: hand-over-with-open-write
description: A leader that stops with a write unanswered says so, and the next one shuts that write out.
profile: operations
verifies: [OPS-09]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - inject: {name: timeouts, fault: {refuse: 504}, node: a}
  - addNodes: [a]
  - awaitFault: {name: timeouts}
  - stopTarget
  - expectObjects:
      {apiVersion: coordination.k8s.io/v1, kind: Lease, namespace: kube-system, name: clustercidr-controller, live: 1, mentions: [/unsettled]}
  - heal: [timeouts]
  - startTarget
  - expect: {nodes: [a]}
  - expectObjects:
      {apiVersion: v1, kind: Node, name: a, live: 0, match: {metadata: {annotations: {networking.x-k8s.io/cluster-cidr-fence: null}}}}
