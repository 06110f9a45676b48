# Two scenarios of a user's own, with a table, an anchor, a merge key and a quoted number.
apiVersion: ipamcheck/v1
kind: Scenario
name: refused-then-served
description: >
  A refused write is repeated,
  and costs no block.
table:
  busy: {status: 429, range: 10.60.0.0/23}
pools:
  - {name: main, range: $range, hostBits: "8"}
steps:
  - inject: {name: busy, fault: {refuse: $status}, node: no, times: 1}
  - addNodes: {names: [no], labels: {rack: 1}}
  - awaitFault: {name: busy}
  - expect: {nodes: [no], from: main}
  - restartTarget
  - fill: {served: 1}
---
apiVersion: ipamcheck/v1
kind: Scenario
name: wider-blocks
profile: reconfigure
verifies: [RECONF-01]
pools:
  - &narrow {name: narrow, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {nodes: [a, b], from: narrow}
  - setPools:
      - {<<: *narrow, name: wide, hostBits: 9}
  - deleteNodes: [b]
  - fill: {served: 1}
