#!/bin/sh
# Rewrites the generated files: the chart's CRD, from the Rust types, and the plain manifest, from the chart.
set -eu
cd "$(dirname "$0")"
crd=$(cargo run --quiet --bin clustercidr-controller --manifest-path ../Cargo.toml -- crd)
printf '%s\n' "$crd" >chart/crds/clustercidrs.yaml
manifest=$(helm template clustercidr-controller chart --namespace kube-system --include-crds)
printf '%s\n' "$manifest" >deploy/clustercidr-controller.yaml
