apiVersion: ipamcheck/v1
kind: Target
name: node-ipam-controller
description: kubernetes-sigs/node-ipam-controller, which implements ClusterCIDR.
requires: Its program, and the file of its CRD, which is under charts/node-ipam-controller/gen/crds.
testedWith: aa9996c
profiles: [core, dual-stack, reconfigure, faults, ha, cluster-cidr, order]
families: [ipv4, ipv6]
features: [multiplePools, selectors, replicas]
variables: {binary: null, crd: null}
command:
  - "{{ binary }}"
  - --kubeconfig={{ kubeconfig }}
  - --webserver-bind-address=127.0.0.1:{{ port }}
env:
  IPAM_ENABLE_LEADER_ELECTION: "{{ replicas > 1 }}"
  IPAM_LEADER_ELECT_ID: replica-{{ replica }}
  IPAM_LEADER_ELECT_NAMESPACE: kube-system
  IPAM_LEASE_DURATION: 8s
  IPAM_RENEW_DEADLINE: 6s
  IPAM_LEADER_ELECT_RETRY_PERIOD: 500ms
objects:
  - file: "{{ crd }}"
poolObject:
  apiVersion: networking.x-k8s.io/v1
  kind: ClusterCIDR
  metadata:
    name: "{{ pool.name }}"
  spec:
    perNodeHostBits: "{{ pool.hostBits }}"
    ipv4: "{{ pool.ipv4 }}"
    ipv6: "{{ pool.ipv6 }}"
    nodeSelector: "{{ pool.selector }}"
poolFinalizer: networking.x-k8s.io/cluster-cidr-finalizer
