apiVersion: ipamcheck/v1
kind: Scenario
name: real-ranges
description: Blocks of the sizes that clusters use are served, remembered and freed, wherever their range lies.
profile: core
verifies: [CORE-19]
table:
  ipv4-high: {range: 192.168.252.0/22, bits: 8}
  ipv4-across-octets: {range: 172.16.0.0/15, bits: 15}
  ipv4-small: {range: 100.127.255.192/26, bits: 4}
  ipv6-64: {range: "2001:db8:ffff:fffc::/62", bits: 64}
  ipv6-80: {range: "2001:db8:0:1:fffc::/78", bits: 48}
  ipv6-across-halves: {range: "fd00:60::/63", bits: 63}
pools:
  - {name: main, range: $range, hostBits: $bits}
steps:
  - addNodes: [a, b, c]
  - expect: {from: main}
  - restartTarget
  - deleteNodes: [b]
  - fill: {served: 2, from: main}
