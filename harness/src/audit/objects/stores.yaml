# Where network plug-ins keep blocks. Each entry is the `blocks` of a target file.
CiliumNode:
  claims:
    - apiVersion: cilium.io/v2
      kind: CiliumNode
      node: "{{ object.metadata.name }}"
      cidrs: "{{ [object.spec.ipam.podCIDRs, (object.spec.ipam.pools.allocated or []) | map(attribute='cidrs')] }}"
CiliumAnnotation:
  claims:
    - apiVersion: v1
      kind: Node
      each: "{{ ['ipv4-pod-cidr', 'ipv6-pod-cidr'] }}"
      node: "{{ object.metadata.name }}"
      cidrs: >-
        {{ object.metadata.annotations['network.cilium.io/' ~ item]
        or object.metadata.annotations['io.cilium.network.' ~ item] }}
Calico:
  claims:
    # Nodes may compete for a pending block. A virtual affinity holds load balancers' addresses.
    - apiVersion: crd.projectcalico.org/v1
      kind: BlockAffinity
      node: "{{ object.spec.node }}"
      cidrs: >-
        {{ object.spec.cidr if (object.spec.state or 'confirmed') == 'confirmed'
        and object.spec.deleted not in ['true', true] and object.spec.type != 'virtual' }}
    - apiVersion: crd.projectcalico.org/v1
      kind: IPAMBlock
      node: "{{ (object.spec.affinity or '')[5:] }}"
      cidrs: "{{ object.spec.cidr if (object.spec.affinity or '')[:5] == 'host:' and not object.spec.deleted }}"
Ovn:
  claims:
    # Other networks than the default one are kept apart, and may overlap.
    - apiVersion: v1
      kind: Node
      node: "{{ object.metadata.name }}"
      cidrs: "{{ (object.metadata.annotations['k8s.ovn.org/node-subnets'] | fromjson).default }}"
OvnHybrid:
  annotation: k8s.ovn.org/hybrid-overlay-node-subnet
HostSubnet:
  claims:
    # One with a fixed VNID belongs to a load balancer, which is no node.
    - apiVersion: network.openshift.io/v1
      kind: HostSubnet
      node: "{{ object.host if not object.metadata.annotations['pod.network.openshift.io/fixed-vnid-host'] }}"
      cidrs: "{{ object.subnet }}"
KubeRouter:
  claims:
    - apiVersion: v1
      kind: Node
      node: "{{ object.metadata.name }}"
      cidrs: "{{ [object.metadata.annotations['kube-router.io/pod-cidrs'], object.metadata.annotations['kube-router.io/pod-cidr']] }}"
