apiVersion: ipamcheck/v1
kind: Scenario
name: similar-names
description: Nodes whose names differ only in a part are two nodes, when served, when freed and after a restart.
profile: core
verifies: [CORE-22]
table:
  domains: {one: web.east.example.com, other: web.west.example.com, third: web}
  numbers: {one: "10.0.0.1", other: "10-0-0-1", third: "1"}
  longest:
    one: long-name-name-name-name-name-name-name-name-name-name-name.long-name-name-name-name-name-name-name-name-name-name-name.long-name-name-name-name-name-name-name-name-name-name-name.long-name-name-name-name-name-name-name-name-name-name-name.xxxxxxxxxxxxa
    other: long-name-name-name-name-name-name-name-name-name-name-name.long-name-name-name-name-name-name-name-name-name-name-name.long-name-name-name-name-name-name-name-name-name-name-name.long-name-name-name-name-name-name-name-name-name-name-name.xxxxxxxxxxxxb
    third: long-name-name-name-name-name-name-name-name-name-name-name-end
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addNodes: [$one, $other, $third]
  - expect: {from: main}
  - deleteNodes: [$other]
  - fill: {served: 2}
  - restartTarget
  - deleteNodes: [$third]
  - fill: {served: 1}
