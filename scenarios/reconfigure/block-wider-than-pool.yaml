apiVersion: ipamcheck/v1
kind: Scenario
name: block-wider-than-pool
description: A held block that contains the pool leaves nothing to hand out until it is freed.
profile: reconfigure
verifies: [RECONF-05]
pools:
  - {name: main, ipv4: 10.60.2.0/23, hostBits: 8}
steps:
  - addNodes: {names: [giant], blocks: [10.60.0.0/22]}
  - startTarget
  - fill: {served: 0}
  - deleteNodes: [giant]
  - fill: {served: 2, from: main}
