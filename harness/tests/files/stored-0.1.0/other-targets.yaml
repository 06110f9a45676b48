apiVersion: ipamcheck/v1
kind: Target
name: in-annotation
profiles: [core, dual-stack]
families: [ipv4, ipv6]
variables: {version: v1, apiToken: unset}
image: acme.example/ipam:{{ version }}
args: ["--kubeconfig={{ kubeconfig }}", "--config={{ dir }}/pools.json"]
env: {METRICS: "127.0.0.1:{{ port }}"}
files:
  pools.json: "{{ pool.ranges | tojson }}"
node:
  spec: {providerID: "acme://{{ node }}"}
blocks: {annotation: acme.example/pod-cidrs}
startup: 30s
patience: 2m
quiet: 500ms
---
apiVersion: ipamcheck/v1
kind: Target
name: in-objects
profiles: [core, ha]
features: [multiplePools, replicas]
command: [acme-ipam, "--replica={{ replica }}"]
replicas: 2
poolObject:
  apiVersion: acme.example/v1
  kind: Pool
  metadata: {name: "{{ pool.name }}"}
  spec: {cidr: "{{ pool.ipv4 }}", prefix: "{{ pool.maskIPv4 }}"}
poolFinalizer: acme.example/in-use
blocks:
  object: {apiVersion: cilium.io/v2, kind: CiliumNode, path: /spec/ipam/podCIDRs}
