apiVersion: ipamcheck/v1
kind: Target
name: kube-controller-manager-pod
description: Kubernetes' own allocator as a pod. It will not start while a node has a block outside its range.
profiles: [core]
variables:
  version: 1.34.3
manifests: [deploy/admin.yaml, deploy/kube-controller-manager.yaml]
