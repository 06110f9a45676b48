apiVersion: ipamcheck/v1
kind: Target
name: antrea
description: The NodeIPAM of Antrea's controller. Written from its source at fc70f2b.
requires: Its antrea-controller, and build/yamls/antrea-crds.yml. It listens on every interface.
profiles: [core, dual-stack, reconfigure, faults]
families: [ipv4, ipv6]
features: [splitHostBits, serviceRanges]
variables: {binary: null, crds: null}
command: ["{{ binary }}", "--config={{ dir }}/antrea-controller.conf", --logtostderr]
files:
  antrea-controller.conf: |
    apiPort: {{ port }}
    clientConnection: {kubeconfig: {{ kubeconfig | tojson }} }
    featureGates: {AntreaPolicy: false, Egress: false, NetworkPolicyStats: false, ServiceExternalIP: false, Traceflow: false}
    nodeIPAM:
      enableNodeIPAM: true
      clusterCIDRs: {{ pool.ranges | tojson }}
      nodeCIDRMaskSizeIPv4: {{ pool.maskIPv4 or 24 }}
      nodeCIDRMaskSizeIPv6: {{ pool.maskIPv6 or 64 }}
      {% for range in serviceRanges %}
      serviceCIDR{{ 'v6' if ':' in range else '' }}: {{ range | tojson }}
      {% endfor %}
privateRun: true # It writes to /var/run/antrea.
# Its informer watches at once, and its allocator starts 10 s later.
ready: {log: Starting range CIDR allocator}
startup: 60s
objects:
  - file: "{{ crds }}"
