apiVersion: ipamcheck/v1
kind: Target
name: controller-manifests
description: The controller on the pod network, with its one pool written into a manifest.
profiles: [core]
variables:
  binary: null
  mask: ""
manifests: [../../targets/chart/crds/clustercidrs.yaml, deploy/admin.yaml, deploy/controller.yaml]
localImages:
  - pack: {name: "localhost/controller:test", entrypoint: ["{{ binary }}", clustercidr-controller]}
