apiVersion: ipamcheck/v1
kind: Scenario
name: block-taken-during-retries
description: Another party gives a node the very block whose write keeps failing.
profile: disasters
verifies: [DIS-05]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  # With the first block taken, the target can only choose the second.
  - addNodes: {names: [bystander], blocks: [10.60.0.0/24]}
  - startTarget
  - inject: {name: refusals, fault: {refuse: 500}, node: a}
  - addNodes: [a]
  - awaitFault: {name: refusals}
  - addNodes: {names: [squatter], blocks: [10.60.1.0/24]}
  - expect: {nodes: [squatter], is: unchanged, for: 1s}
  - heal: [refusals]
  - expect: {nodes: [a], is: unserved, for: 2s}
  - deleteNodes: [bystander]
  - updateNodes: {nodes: [a]}
  - expect: {nodes: [a], from: main}
