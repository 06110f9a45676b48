apiVersion: ipamcheck/v1
kind: Target
name: acme-ipam
profiles: [core]
command:
  - /opt/acme/ipam
  - --kubeconfig={{ kubeconfig }}
  - --range={{ pool.ipv4 }}
  - --prefix={{ pool.maskIPv4 }}
