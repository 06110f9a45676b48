apiVersion: ipamcheck/v1
kind: Target
name: reference-chart
description: This project's controller, as its Helm chart and nothing else.
profiles: [core, dual-stack, reconfigure, faults, ha, disasters, cluster-cidr, order, flags, service-cidr, operations, kind]
families: [ipv4, ipv6]
features: [multiplePools, selectors, splitHostBits, serviceRanges, serviceCIDRs, flagPool, replicas]
variables:
  binary: null
chart:
  path: ../../targets/chart
  values:
    image: {repository: localhost/controller, tag: test, pullPolicy: Never}
    replicas: "{{ replicas }}"
    serviceClusterIPRange: "{{ serviceRanges | join(',') or '10.96.0.0/27,fd00:10:96::/123' }}"
    clusterCIDR: "{{ flagPool.ranges | join(',') if flagPool else none }}"
    nodeCIDRMaskSizeIPv4: "{{ flagPool.maskIPv4 if flagPool else none }}"
    nodeCIDRMaskSizeIPv6: "{{ flagPool.maskIPv6 if flagPool else none }}"
    # Scenarios give nodes blocks too, as other allocators would.
    admissionPolicy: {allowedUsers: [kubernetes-admin]}
    # As the `reference` target has them.
    extraArgs: [--leader-elect-lease-duration=4s, --leader-elect-renew-deadline=3s, --leader-elect-retry-period=250ms]
localImages:
  - pack: {name: "localhost/controller:test", entrypoint: ["{{ binary }}", clustercidr-controller]}
poolObject:
  apiVersion: networking.x-k8s.io/v1
  kind: ClusterCIDR
  metadata:
    name: "{{ pool.name }}"
  spec:
    perNodeHostBits: "{{ pool.hostBits }}"
    perNodeHostBitsIPv6: "{{ pool.hostBitsIPv6 }}"
    ipv4: "{{ pool.ipv4 }}"
    ipv6: "{{ pool.ipv6 }}"
    nodeSelector: "{{ pool.selector }}"
poolFinalizer: networking.x-k8s.io/cluster-cidr-finalizer
quiet: 250ms
