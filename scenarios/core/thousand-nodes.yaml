apiVersion: ipamcheck/v1
kind: Scenario
name: thousand-nodes
description: More nodes than a page of a list holds are all served, and all known after a restart.
profile: core
verifies: [CORE-18]
pools:
  - {name: main, ipv4: 10.60.0.0/14, hostBits: 8}
steps:
  - addNodes: 1022
  - expect: {from: main}
  - restartTarget
  - fill: {served: 2}
