apiVersion: ipamcheck/v1
kind: Target
name: mutant-chart
description: The mutant, packed as a Helm chart. It is correct unless `fault` or `nodeVerbs` is set.
profiles: [core, faults, ha]
features: [multiplePools, replicas]

variables:
  binary: target/debug/ipamcheck-mutants
  fault: ""
  habit: ""
  workload: Deployment
  nodeVerbs: get list watch patch update

chart:
  path: chart
  values:
    workload: "{{ workload }}"
    replicas: "{{ replicas }}"
    nodeVerbs: "{{ nodeVerbs | split | list }}"
    server: https://{{ apiServer.host }}:{{ apiServer.port }}
    args:
      - "{% if fault %}--fault={{ fault }}{% endif %}"
      - "{% if habit %}--habit={{ habit }}{% endif %}"
      - "{% if replicas > 1 or workload == 'DaemonSet' %}--leader-elect{% endif %}"
localImages:
  - pack: {name: "localhost/mutant:test", entrypoint: ["{{ binary }}"]}

poolObject:
  apiVersion: networking.x-k8s.io/v1
  kind: ClusterCIDR
  metadata:
    name: "{{ pool.name }}"
  spec:
    perNodeHostBits: "{{ pool.hostBits }}"
    ipv4: "{{ pool.ipv4 }}"
poolFinalizer: mutants.example.com/in-use
quiet: 500ms
