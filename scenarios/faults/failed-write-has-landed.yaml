apiVersion: ipamcheck/v1
kind: Scenario
name: failed-write-has-landed
description: A write that got an error has landed, and the watch is slow to say so.
profile: faults
verifies: [FAULT-12]
table:
  timeout: {status: 504}
  server-error: {status: 500}
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [bystander, holder]
  - expect: {nodes: [bystander, holder]}
  # They wait at first, so that nothing else that the target writes to a new node races with their blocks.
  - addNodes: [z, rival]
  - expect: {nodes: [z, rival], is: unserved}
  - inject: {name: failures, fault: {failAfterLanding: $status}, node: z, optional: true}
  # The target hears of z and of its rival before it hears of its own write.
  - inject: {name: both-unseen, fault: cutWatch}
  - awaitFault: {name: both-unseen}
  - deleteNodes: [holder]
  - updateNodes: {nodes: [z, rival]}
  - inject: {name: lag, fault: {delayWatch: 1s}, optional: true}
  - inject: {name: rival-failures, fault: {failAfterLanding: $status}, node: rival, optional: true}
  - heal: [both-unseen]
  - expect: {nodes: [z, rival], atLeast: 1}
  - expect: {nodes: [bystander], is: unchanged, for: 2s}
  - heal: [failures, rival-failures, lag]
  - deleteNodes: [z, rival]
  - fill: {served: 1}
  - finish
