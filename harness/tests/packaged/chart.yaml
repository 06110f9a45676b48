apiVersion: ipamcheck/v1
kind: Target
name: controller-chart
description: The controller's chart, with its one pool given as Helm values.
profiles: [core, reconfigure]
variables:
  binary: null
chart:
  path: ../../targets/chart
  values:
    image: {repository: localhost/controller, tag: test, pullPolicy: Never}
    clusterCIDR: "{{ pool.ipv4 }}"
    nodeCIDRMaskSizeIPv4: "{{ pool.maskIPv4 }}"
localImages:
  - pack: {name: "localhost/controller:test", entrypoint: ["{{ binary }}", clustercidr-controller]}
