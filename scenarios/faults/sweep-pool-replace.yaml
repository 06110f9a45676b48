apiVersion: ipamcheck/v1
kind: Scenario
name: sweep-pool-replace
description: A pool that is not in use is deleted, and comes back under its name with another range.
profile: faults
verifies: [FAULT-16]
pools:
  - {name: main, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - sweep: {resources: [pools]}
  - setPools: [{name: main, ipv4: 10.61.0.0/23, hostBits: 8}]
  - awaitQuiet
