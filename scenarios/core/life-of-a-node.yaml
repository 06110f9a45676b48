apiVersion: ipamcheck/v1
kind: Scenario
name: life-of-a-node
description: Nodes in every sort of trouble keep their blocks, also across a restart.
profile: core
verifies: [CORE-21]
pools:
  - {name: main, ipv4: 10.60.0.0/21, hostBits: 8}
steps:
  - addNodes: {names: [sick, lost, off, fenced, drained, surplus, rebooted], state: ready}
  - expect: {from: main}
  - updateNodes: {nodes: [sick, rebooted], state: notReady}
  - updateNodes: {nodes: [lost], state: unreachable}
  - updateNodes: {nodes: [off], state: shutDown}
  - updateNodes: {nodes: [fenced], state: outOfService}
  - updateNodes: {nodes: [drained], state: cordoned}
  - updateNodes: {nodes: [surplus], state: scalingDown}
  - updateNodes: {nodes: [rebooted], state: ready, addresses: [198.19.9.9], conditions: {DiskPressure: "True"}}
  - fill: {served: 1}
  - addNodes: [waiting]
  - expect: {nodes: [waiting], is: unserved, for: 12s}
  - deleteNodes: [waiting]
  - restartTarget
  - fill: {served: 0}
  - updateNodes: {nodes: [sick, lost, off, fenced], state: ready}
  - updateNodes: {nodes: [drained, surplus], state: uncordoned}
  - deleteNodes: [lost, drained]
  - fill: {served: 2}
