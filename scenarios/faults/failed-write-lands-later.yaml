apiVersion: ipamcheck/v1
kind: Scenario
name: failed-write-lands-later
description: A write that timed out lands after the target has had every chance to pass its block on.
profile: faults
verifies: [FAULT-12]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [bystander]
  - expect: {nodes: [bystander]}
  - inject: {name: timeouts, fault: {failBeforeLanding: 504}, node: z}
  - addNodes: [z]
  - awaitFault: {name: timeouts}
  - expect: {nodes: [bystander], is: unchanged, for: 2s}
  - addNodes: {count: 4, prefix: rival}
  - expect: {nodes: [bystander], is: unchanged, for: 2s}
  - heal: [timeouts]
  - expect: {nodes: ["rival-*", z], atLeast: 1}
  - expect: {nodes: [bystander], is: unchanged}
