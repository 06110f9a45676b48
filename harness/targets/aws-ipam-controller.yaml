apiVersion: ipamcheck/v1
kind: Target
name: aws-ipam-controller
description: gardener/aws-ipam-controller in its IPv4 mode, the only one that does not ask EC2.
requires: Its program. It listens on every interface.
testedWith: 4b62ae7
profiles: [core, reconfigure, faults, ha]
features: [replicas]
variables: {binary: null}
ports: [health, metrics]
command:
  - "{{ binary }}"
  - --mode=ipv4
  - --cluster-cidrs={{ pool.ipv4 }}
  - --node-cidr-mask-size-ipv4={{ pool.maskIPv4 }}
  - --target-kubeconfig={{ kubeconfig }}
  - --control-kubeconfig={{ kubeconfig }}
  - --leader-election={{ replicas > 1 }}
  - --health-probe-port={{ ports.health }}
  - --metrics-port={{ ports.metrics }}
  - --namespace=default
  - --cluster-name=ipamcheck
  - --region=none
env: {AWS_EC2_METADATA_DISABLED: "true"}
quiet: 2s # It waits half a second before each write.
objects:
  - object:
      apiVersion: v1
      kind: Secret
      metadata: {name: cloudprovider, namespace: default}
      stringData: {accessKeyID: unused, secretAccessKey: unused}
