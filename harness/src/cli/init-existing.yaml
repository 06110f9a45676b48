# Describes a cluster that runs already, for `ipamcheck run --backend existing --kubeconfig FILE`.
apiVersion: ipamcheck/v1
kind: Target
name: my-cluster
profiles: [core]
families: [ipv4] # or [ipv4, ipv6]

# REPLACE THIS with the ranges that its allocator was given. 8 host bits make a /24.
pools:
  - {name: main, ipv4: 10.244.0.0/16, hostBits: 8}
