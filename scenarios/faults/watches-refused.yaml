apiVersion: ipamcheck/v1
kind: Scenario
name: watches-refused
description: The target catches up once its watches are no longer refused.
profile: faults
verifies: [FAULT-11, FAULT-14]
table:
  throttled: {status: 429}
  server-error: {status: 500}
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {from: main}
  - inject: {name: cut, fault: cutWatch}
  - awaitFault: {name: cut}
  - inject: {name: refusals, fault: {refuse: $status}, verbs: [watch], times: 1, optional: true}
  - deleteNodes: [a]
  - heal: [cut]
  - fill: {served: 3}
