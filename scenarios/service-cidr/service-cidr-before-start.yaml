apiVersion: ipamcheck/v1
kind: Scenario
name: service-cidr-before-start
description: A starting target serves no node until it knows the ServiceCIDRs, however slow their list.
profile: service-cidr
verifies: [SVC-01]
sources: [KEP-1880]
pools:
  - {name: main, ipv4: 10.60.0.0/22, hostBits: 8}
steps:
  - addServiceCIDRs:
      - {name: wide, ranges: [10.60.0.0/23]}
      - {name: narrow, ranges: [10.60.3.64/28]}
  - addNodes: [a]
  - inject: {name: slow, fault: {delayList: 2s}, resource: servicecidrs}
  - startTarget
  - expect: {nodes: [a], from: main}
  - heal: [slow]
  - fill: {served: 0}
