apiVersion: ipamcheck/v1
kind: Scenario
name: short-pages
description: A page may be shorter than was asked for, and a later one may fail.
profile: faults
verifies: [FAULT-13, FAULT-11]
table:
  whole: {also: {}}
  interrupted: {also: {inject: {name: second-page, fault: {refuse: 500}, verbs: [list], after: 1, times: 1, optional: true}}}
pools:
  - {name: main, ipv4: 10.60.0.0/21, hostBits: 8}
steps:
  - addNodes: 7
  - expect: {from: main}
  - stopTarget
  - inject: {name: short, fault: shortPages, optional: true}
  - $also
  - startTarget
  - fill: {served: 1}
  - finish
