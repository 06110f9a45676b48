apiVersion: ipamcheck/v1
kind: Target
name: own-kinds
description: Takes its pools as AddressPool objects, and keeps each node's blocks in an Allotment object.
profiles: [core, dual-stack, reconfigure]
families: [ipv4, ipv6]
features: [multiplePools]

variables:
  binary: target/debug/ipamcheck-mutants
  fault: ""

command:
  - "{{ binary }}"
  - "{% if fault %}--fault={{ fault }}{% endif %}"
  - --pool-kind=address-pool
  - --store=object
quiet: 500ms

poolObject:
  apiVersion: mutants.example.com/v1
  kind: AddressPool
  metadata:
    name: "{{ pool.name }}"
  spec:
    cidrs: "{{ pool.ranges }}"
    hostBits: "{{ pool.hostBits }}"
poolFinalizer: mutants.example.com/in-use
blocks:
  object: {apiVersion: mutants.example.com/v1, kind: Allotment, path: /spec/cidrs}
objects:
  - file: vendor-kinds.yaml
