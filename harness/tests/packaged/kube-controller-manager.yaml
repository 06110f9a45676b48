apiVersion: ipamcheck/v1
kind: Target
name: kube-controller-manager-pod
description: Kubernetes' own allocator as a pod. It takes real nodes, as it will not start while a node has a block outside its range.
profiles: [kind]
families: [ipv4, ipv6]
variables:
  version: 1.34.3
manifests: [deploy/admin.yaml, deploy/kube-controller-manager.yaml]
