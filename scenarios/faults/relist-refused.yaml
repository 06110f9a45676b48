apiVersion: ipamcheck/v1
kind: Scenario
name: relist-refused
description: A relist that fails frees nothing.
profile: faults
verifies: [FAULT-11]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  # They come after the waiting node in a list.
  - addNodes: [x, x2, y, z]
  - expect: {from: main}
  - addNodes: [waiting]
  - expect: {nodes: [waiting], is: unserved}
  - inject: {name: refusals, fault: {refuse: 500}, verbs: [list]}
  - inject: {name: expired, fault: expireWatch, optional: true}
  - awaitFault: {name: refusals}
  - expect: {nodes: [waiting], is: unserved, for: 1s}
  - heal: [refusals]
  - deleteNodes: [waiting]
  - fill: {served: 0}
