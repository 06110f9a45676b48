apiVersion: ipamcheck/v1
kind: Target
name: kube-controller-manager-multicidr
description: The alpha ClusterCIDR allocator of kube-controller-manager 1.25.
profiles: [core, dual-stack, reconfigure, cluster-cidr, order]
families: [ipv4, ipv6]
features: [multiplePools, selectors]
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
  # It insists on a default pool. A Service range over that pool's only block keeps it out of every scenario.
  - --cluster-cidr=192.0.2.0/24
  - --node-cidr-mask-size=24
  - --service-cluster-ip-range=192.0.2.0/24
  - --leader-elect=false
  - --secure-port=0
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
