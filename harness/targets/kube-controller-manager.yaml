apiVersion: ipamcheck/v1
kind: Target
name: kube-controller-manager
description: Kubernetes' own range allocator, of the same version as the cluster.
testedWith: 1.30.3 and 1.34.3
profiles: [core, dual-stack]
families: [ipv4, ipv6]
features: [splitHostBits, serviceRanges, replicas]

# The client's rate limit, at its defaults.
variables:
  qps: 20
  burst: 30

tools: [kube-controller-manager]
command:
  - kube-controller-manager
  - --kubeconfig={{ kubeconfig }}
  - --controllers=nodeipam
  - --allocate-node-cidrs=true
  - --secure-port=0
  - --kube-api-qps={{ qps }}
  - --kube-api-burst={{ burst }}
  - --cluster-cidr={{ pool.ranges | join(',') }}
  - "{% if pool.ipv4 %}--node-cidr-mask-size-ipv4={{ pool.maskIPv4 }}{% endif %}"
  - "{% if pool.ipv6 %}--node-cidr-mask-size-ipv6={{ pool.maskIPv6 }}{% endif %}"
  - "{% if serviceRanges %}--service-cluster-ip-range={{ serviceRanges | join(',') }}{% endif %}"
  - --leader-elect={{ replicas > 1 }}
  - --leader-elect-resource-name=ipamcheck-kube-controller-manager
  - --leader-elect-lease-duration=4s
  - --leader-elect-renew-deadline=3s
  - --leader-elect-retry-period=250ms

quiet: 500ms
