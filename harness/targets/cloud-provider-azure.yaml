apiVersion: ipamcheck/v1
kind: Target
name: cloud-provider-azure
description: The RangeAllocator of Azure's cloud controller manager.
requires: Its cloud-controller-manager.
testedWith: v1.36.5
profiles: [core, dual-stack, reconfigure, faults, ha]
families: [ipv4, ipv6]
features: [splitHostBits, serviceRanges, replicas]
variables: {binary: null}
command:
  - "{{ binary }}"
  - --kubeconfig={{ kubeconfig }}
  - --cloud-provider=azure
  - --cloud-config={{ dir }}/azure.json
  - --controllers=node-ipam
  - --allocate-node-cidrs=true
  - --cidr-allocator-type=RangeAllocator
  - --secure-port=0
  - --cluster-cidr={{ pool.ranges | join(',') }}
  - "{% if pool.ipv4 %}--node-cidr-mask-size-ipv4={{ pool.maskIPv4 }}{% endif %}"
  - "{% if pool.ipv6 %}--node-cidr-mask-size-ipv6={{ pool.maskIPv6 }}{% endif %}"
  - "{% if serviceRanges %}--service-cluster-ip-range={{ serviceRanges | join(',') }}{% endif %}"
  - --leader-elect={{ replicas > 1 }}
  - --leader-elect-lease-duration=8s
  - --leader-elect-renew-deadline=6s
  - --leader-elect-retry-period=500ms
# It builds a cloud client, which this allocator never uses. As Azure Stack it asks for no zones at its start.
env: {AZURE_ENVIRONMENT_FILEPATH: "{{ dir }}/environment.json"}
files:
  azure.json: '{"cloud": "AzureStackCloud", "tenantId": "none", "subscriptionId": "none", "aadClientId": "none", "aadClientSecret": "none"}'
  environment.json: '{"resourceManagerEndpoint": "https://127.0.0.1:1/", "activeDirectoryEndpoint": "https://127.0.0.1:1/", "tokenAudience": "none"}'
quiet: 500ms
startup: 60s # It sleeps for 10 s before its first list.
