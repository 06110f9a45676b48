apiVersion: ipamcheck/v1
kind: Target
name: annotation
description: Reads its pools from a config file, serves only its provider's nodes, and keeps blocks in an annotation.
profiles: [core, dual-stack, reconfigure]
families: [ipv4, ipv6]

variables:
  binary: target/debug/ipamcheck-mutants
  fault: ""

command:
  - "{{ binary }}"
  - "{% if fault %}--fault={{ fault }}{% endif %}"
  - --pool-file={{ dir }}/pools.json
  - --provider=acme://
  - --store=annotation
quiet: 500ms

files:
  pools.json: |
    {"{{ pool.name }}": {"cidrs": {{ pool.ranges | tojson }}, "hostBits": {{ pool.hostBits }} }}
node:
  spec: {providerID: "acme://{{ node }}"}
blocks: {annotation: mutants.example.com/pod-cidrs}
objects:
  - file: vendor-kinds.yaml
