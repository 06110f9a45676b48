apiVersion: ipamcheck/v1
kind: Scenario
name: gets-refused
description: A node that cannot be read is not gone.
profile: faults
verifies: [FAULT-11]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [a]
  - expect: {from: main}
  - inject: {name: unreadable, fault: {refuse: 500}, verbs: [get], optional: true}
  - inject: {name: conflict, fault: {refuse: 409}, node: b, times: 1}
  - addNodes: [b]
  - updateNodes: {nodes: [a], labels: {rack: r1}}
  - expect: {nodes: [a], is: unchanged, for: 1s}
  - heal: [unreadable]
  - expect: {nodes: [b], from: main}
  - fill: {served: 0}
  - finish
