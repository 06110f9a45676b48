apiVersion: ipamcheck/v1
kind: Target
name: kube-controller-manager-multicidr
description: The alpha ClusterCIDR allocator of kube-controller-manager 1.25.
testedWith: 1.25.3
profiles: [core, dual-stack, reconfigure, cluster-cidr, order]
families: [ipv4, ipv6]
features: [multiplePools, selectors, serviceRanges, replicas]

kubernetes: 1.25.3
apiServerArgs: [--runtime-config=networking.k8s.io/v1alpha1=true]

tools: [kube-controller-manager]
command:
  - kube-controller-manager
  - --kubeconfig={{ kubeconfig }}
  - --controllers=nodeipam
  - --allocate-node-cidrs=true
  - --feature-gates=MultiCIDRRangeAllocator=true
  - --cidr-allocator-type=MultiCIDRRangeAllocator
  - --cluster-cidr=192.0.2.0/24
  - --secure-port=0
  - "{% if serviceRanges %}--service-cluster-ip-range={{ serviceRanges | join(',') }}{% endif %}"
  - --leader-elect={{ replicas > 1 }}
  - --leader-elect-resource-name=ipamcheck-kube-controller-manager
  - --leader-elect-lease-duration=4s
  - --leader-elect-renew-deadline=3s
  - --leader-elect-retry-period=250ms

# It insists on --cluster-cidr, and makes a pool of that unless one has this name. This one matches no node.
objects:
  - object:
      apiVersion: networking.k8s.io/v1alpha1
      kind: ClusterCIDR
      metadata: {name: default-cluster-cidr}
      spec:
        perNodeHostBits: 8
        ipv4: 192.0.2.0/24
        ipv6: 2001:db8::/120
        nodeSelector:
          nodeSelectorTerms:
            - matchExpressions: [{key: ipamcheck/never, operator: In, values: ["true"]}]

poolObject:
  apiVersion: networking.k8s.io/v1alpha1
  kind: ClusterCIDR
  metadata:
    name: "{{ pool.name }}"
  spec:
    perNodeHostBits: "{{ pool.hostBits }}"
    ipv4: "{{ pool.ipv4 }}"
    ipv6: "{{ pool.ipv6 }}"
    nodeSelector: "{{ pool.selector }}"
poolFinalizer: networking.k8s.io/cluster-cidr-finalizer

# It discovers every API group before it lists nodes.
startup: 60s
quiet: 500ms
