# Tells ipamcheck how to run an allocator. Strings are templates, and `pool` is the pool of the scenario.
# Check this file with `ipamcheck validate`. `ipamcheck schema` prints a JSON Schema for your editor.
apiVersion: ipamcheck/v1
kind: Target
name: my-allocator

# What it claims; see `ipamcheck list profiles`. Scenarios that need more are `unsupported`.
profiles: [core]
families: [ipv4] # or [ipv4, ipv6]
features: [serviceRanges] # also multiplePools, selectors, splitHostBits, serviceCIDRs, flagPool, replicas, severalBlocks

# REPLACE THIS with your program, and drop `tools`. Kubernetes' own allocator stands in, so that the file runs as it is.
# The program must use {{ kubeconfig }}. It is restarted when its arguments change; one that is empty is left out.
tools: [kube-controller-manager]
command:
  - kube-controller-manager
  - --kubeconfig={{ kubeconfig }}
  - --cluster-cidr={{ pool.ipv4 }}
  - --node-cidr-mask-size={{ pool.maskIPv4 }}
  - "{% if serviceRanges %}--service-cluster-ip-range={{ serviceRanges | join(',') }}{% endif %}"
  - --controllers=nodeipam
  - --allocate-node-cidrs=true
  - --leader-elect=false
  - --secure-port=0

# Or run an image, in place of `tools` and `command`:
# image: example.com/my-allocator:{{ version }}
# args: ["--config={{ dir }}/config.yaml"]

# Or, with `--backend kind`, install a Helm chart:
# chart: {path: charts/my-allocator, values: {range: "{{ pool.ipv4 }}"}}

# Names for the templates, which `--set version=v2` overrides:
# variables:
#   version: latest

# Its environment, and config files, which are written to {{ dir }}:
# env:
#   METRICS_ADDRESS: 127.0.0.1:{{ port }}
# files:
#   config.yaml: |
#     range: {{ pool.ipv4 }}
#     prefix: {{ pool.maskIPv4 }}

# What to install first, and the account to run as, which puts your RBAC rules to the test:
# objects:
#   - {file: deploy/all.yaml, except: [Deployment]}
# serviceAccount: kube-system/my-allocator

# If its pools are objects, they change without a restart:
# poolObject:
#   apiVersion: example.com/v1
#   kind: Pool
#   metadata: {name: "{{ pool.name }}"}
#   spec: {cidr: "{{ pool.ipv4 }}", prefix: "{{ pool.maskIPv4 }}"}

# If it needs more of a node than a name, or keeps blocks elsewhere than in spec.podCIDRs:
# node:
#   spec: {providerID: "example://{{ node }}"}
# blocks: {annotation: example.com/pod-cidrs}
# For other stores and for node agents, start from one of `ipamcheck list targets` with `ipamcheck init --from NAME`.

# How long it may take over anything, and how long it must be silent to count as idle:
# patience: 60s
# quiet: 1s
