apiVersion: ipamcheck/v1
kind: Target
name: calico
description: Calico IPAM with strictAffinity. Addresses that a node borrows without that, in another's block, are not judged.
requires: Its calico-ipam (cni-plugin/cmd/calico under that name), kube-controllers, calicoctl, and its folder libcalico-go/config/crd.
testedWith: 87c1590
profiles: [core, dual-stack, reconfigure, faults]
families: [ipv4, ipv6]
features: [multiplePools, splitHostBits, severalBlocks, returnsSpareBlocks]
blockSizes: {ipv4: {minMask: 20}, ipv6: {minMask: 116}}
variables: {plugin: null, controllers: null, calicoctl: null, crds: null}

# The plug-in claims a block for each node's first pod, and kube-controllers frees it.
command: ["{{ controllers }}", "--status-file={{ dir }}/status.json"]
nodeCommand: ["{{ plugin }}"]
nodeStdin: >-
  {"cniVersion": "0.3.1", "name": "k8s-pod-network", "datastore_type": "kubernetes", "log_level": "warning",
  "nodename": "{{ node }}", "kubernetes": {"kubeconfig": {{ kubeconfig | tojson }} }, "ipam": {"type": "calico-ipam",
  "assign_ipv4": "{{ pools | selectattr('ipv4') | list | length > 0 or not pools }}",
  "assign_ipv6": "{{ pools | selectattr('ipv6') | list | length > 0 }}"} }
nodeRetryCodes: [1]
privateRun: true # The plug-in locks /var/run/calico.
env:
  DATASTORE_TYPE: kubernetes
  ENABLED_CONTROLLERS: node
  CNI_COMMAND: ADD
  CNI_CONTAINERID: "{{ (node or '') | hash }}"
  CNI_ARGS: IgnoreUnknown=1;K8S_POD_NAMESPACE=default;K8S_POD_NAME=pod-{{ ((node or '') | hash)[:8] }}
  CNI_NETNS: /proc/self/ns/net
  CNI_NETNS_OVERRIDE: "1"
  CNI_IFNAME: eth0
  CNI_PATH: /nonexistent
quiet: 2s

objects:
  - file: "{{ crds }}"
  - object: {apiVersion: crd.projectcalico.org/v1, kind: IPAMConfig, metadata: {name: default}, spec: {strictAffinity: true, autoAllocateBlocks: true}}
  - object:
      apiVersion: crd.projectcalico.org/v1
      kind: KubeControllersConfiguration
      metadata: {name: default}
      # Until a calico-node DaemonSet is available, the migrator keeps any block from being freed.
      spec: {prometheusMetricsPort: 0, healthChecks: Disabled, controllers: {node: {}, migration: {policyNameMigrator: Disabled}}}

poolObject: {apiVersion: crd.projectcalico.org/v1, kind: IPPool, metadata: {name: "{{ pool.name }}"}}
poolForEachRange: true
poolCommand:
  create: ["{{ calicoctl }}", create, --allow-version-mismatch, --filename=-]
  delete: ["{{ calicoctl }}", delete, --allow-version-mismatch, --filename=-]
  refusals: [conflicts with existing allocations]
  stdin:
    apiVersion: projectcalico.org/v3
    kind: IPPool
    metadata: {name: "{{ pool.name }}"}
    spec: {cidr: "{{ pool.ranges[0] }}", blockSize: "{{ pool.maskIPv4 or pool.maskIPv6 }}"}

blocks:
  claims:
    - apiVersion: crd.projectcalico.org/v1
      kind: BlockAffinity
      node: "{{ object.spec.node if object.spec.state == 'confirmed' else '' }}"
      cidrs: "{{ object.spec.cidr }}"
    # Deleting a pool ends its affinities, but a block stays taken while a pod has an address in it.
    - {apiVersion: crd.projectcalico.org/v1, kind: IPAMBlock, each: "{{ object.spec.attributes }}", node: "{{ item.secondary.node }}", cidrs: "{{ object.spec.cidr }}"}
  preset:
    - eachBlock: true
      object:
        apiVersion: crd.projectcalico.org/v1
        kind: IPAMBlock
        metadata: {name: "{{ block | dashed }}"}
        spec:
          cidr: "{{ block }}"
          affinity: "host:{{ node }}"
          strictAffinity: false
          attributes: []
          allocations: "{{ [none] * 2 ** (block | hostBits) }}"
          unallocated: "{{ range(2 ** (block | hostBits)) | list }}"
    - eachBlock: true
      object:
        apiVersion: crd.projectcalico.org/v1
        kind: BlockAffinity
        metadata:
          name: "{{ node }}-{{ block | dashed }}"
          labels:
            projectcalico.org/hostname-hash: "{{ node | hash('sha3-256', 'base32') }}"
            projectcalico.org/affinity-type: host
            projectcalico.org/ip-version: "{{ '6' if ':' in block else '4' }}"
        spec: {node: "{{ node }}", cidr: "{{ block }}", state: confirmed, type: host, deleted: "false"}
