apiVersion: ipamcheck/v1
kind: Scenario
name: nodes-of-all-sorts
description: A node is served however it arrives, and nothing else of it is changed.
profile: core
verifies: [CORE-21]
pools:
  - {name: main, ipv4: 10.60.0.0/21, hostBits: 8}
steps:
  - addNodes: {names: [bare], bare: true}
  - addNodes: {names: [cordoned], state: cordoned, annotations: {example.com/owner: storage}}
  - addNodes: {names: [ready], state: ready, unschedulable: false, addresses: [198.19.9.1]}
  - addNodes: {names: [not-ready], state: notReady, taints: ["example.com/gpu=yes:NoExecute"]}
  - addNodes: {names: [unreachable], state: unreachable}
  - addNodes: {names: [windows], labels: {kubernetes.io/os: windows}, taints: ["os=windows:NoSchedule"]}
  - addNodes: {names: [from-a-cloud], taints: ["node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule"]}
  - updateNodes: {nodes: [from-a-cloud], taints: ["node.cloudprovider.kubernetes.io/uninitialized:NoSchedule-"]}
  - expect: {from: main}
  - deleteNodes: [unreachable, cordoned]
  - fill: {served: 3}
