apiVersion: ipamcheck/v1
kind: Scenario
name: etcd-restored
description: After a restore, a deleted node is back with its block, and the nodes that came since are gone.
profile: disasters
verifies: [DIS-02]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [kept, revived]
  - expect: {from: main}
  - backUpEtcd
  - deleteNodes: [revived]
  - addNodes: [lost-1, lost-2, lost-3]
  - expect: {from: main}
  # The version that the target knows is now well ahead of the copy's.
  - updateNodes: {nodes: [kept], times: 200}
  - expect: {is: unchanged}
  - restoreEtcd
  - fill: {served: 2}
