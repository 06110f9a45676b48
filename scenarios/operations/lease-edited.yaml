apiVersion: ipamcheck/v1
kind: Scenario
name: lease-edited
description: A clean hand-over is believed only while its record is as the leader left it.
profile: operations
verifies: [OPS-09]
table:
  label: {merge: {metadata: {labels: {owner: network}}}, unfenced: 1}
  holder: {merge: {spec: {holderIdentity: someone, leaseDurationSeconds: 3600}}, unfenced: 0}
  renewal: {merge: {spec: {renewTime: "2099-01-01T00:00:00.000000Z"}}, unfenced: 0}
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {nodes: [a]}
  - expectEndpoint: {path: /metrics, lines: [clustercidr_leader 1]}
  - stopTarget
  - patch: {apiVersion: coordination.k8s.io/v1, kind: Lease, namespace: kube-system, name: clustercidr-controller, merge: $merge}
  - addNodes: [b]
  - startTarget
  - expect: {nodes: [b]}
  - expectObjects:
      {apiVersion: v1, kind: Node, name: b, live: $unfenced, match: {metadata: {annotations: {networking.x-k8s.io/cluster-cidr-fence: null}}}}
