//! A node as a cloud's kubelet reports it.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// As many as bring the status to 10 KB. A kubelet reports up to 50.
const IMAGES: usize = 48;

/// A template for a target file's `node`.
pub(super) fn node() -> Value {
    let resources = json!({"cpu": "8", "ephemeral-storage": "101430960Ki", "memory": "32863180Ki", "pods": "110"});
    let condition = |kind: &str, status: &str, reason: &str| {
        json!({
            "type": kind, "status": status, "reason": reason, "message": format!("kubelet reports {reason}"),
            "lastHeartbeatTime": "2025-01-01T00:00:00Z", "lastTransitionTime": "2025-01-01T00:00:00Z",
        })
    };
    let image = |number: usize| {
        let name = format!("registry.example/platform/service-{number}");
        let digest = hex::encode(Sha256::digest(&name));
        json!({"names": [format!("{name}@sha256:{digest}"), format!("{name}:v1.{number}.0")], "sizeBytes": 123_456_789})
    };
    json!({
        "metadata": {
            "labels": {
                "beta.kubernetes.io/arch": "amd64",
                "beta.kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
                "kubernetes.io/hostname": "{{ node }}",
                "kubernetes.io/os": "linux",
                "node.kubernetes.io/instance-type": "standard-8",
                "topology.kubernetes.io/region": "north",
                "topology.kubernetes.io/zone": "north-a",
            },
            "annotations": {
                "node.alpha.kubernetes.io/ttl": "0",
                "volumes.kubernetes.io/controller-managed-attach-detach": "true",
            },
        },
        "status": {
            "addresses": [{"type": "InternalIP", "address": "192.0.2.1"}, {"type": "Hostname", "address": "{{ node }}"}],
            "allocatable": resources,
            "capacity": resources,
            "conditions": [
                condition("MemoryPressure", "False", "KubeletHasSufficientMemory"),
                condition("DiskPressure", "False", "KubeletHasNoDiskPressure"),
                condition("PIDPressure", "False", "KubeletHasSufficientPID"),
                condition("Ready", "True", "KubeletReady"),
            ],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
            "images": Vec::from_iter((0..IMAGES).map(image)),
            "nodeInfo": {
                "architecture": "amd64",
                "containerRuntimeVersion": "containerd://2.1.4",
                "kernelVersion": "6.12.0",
                "kubeletVersion": "v1.34.3",
                "operatingSystem": "linux",
                "osImage": "Debian GNU/Linux 13 (trixie)",
            },
        },
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_status_has_10_kb() {
        let size = super::node()["status"].to_string().len();
        assert!((10_000..11_000).contains(&size), "{size}");
    }
}
