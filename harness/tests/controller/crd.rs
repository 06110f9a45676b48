//! What the CRD's rules accept and refuse, beyond what the suite asks of any ClusterCIDR API.

use http::Method;
use serde_json::{Value, json};

use crate::support::{Cluster, FINALIZER, POOLS, eventually, selecting, trials};

trials![no_edit_of_a_spec_passes_but_between_an_empty_range_and_none];

fn no_edit_of_a_spec_passes_but_between_an_empty_range_and_none() {
    let cluster = Cluster::start();
    cluster.install_old_crd();
    cluster.add_pool_with("lax", json!({"ipv4": "fd00::/64", "perNodeHostBits": 8}));
    cluster.install_crd();
    eventually(|| cluster.row(&format!("{POOLS}/lax"), &["State"]), json!([null]));

    let mut full = selecting("east", "10.60.0.0/22", 8);
    (full["ipv6"], full["perNodeHostBitsIPv6"]) = ("fd00:60::/48".into(), 64.into());
    cluster.add_pool_with("full", full);
    cluster.add_pool_with("ipv4", json!({"ipv4": "10.60.0.0/22", "ipv6": "", "perNodeHostBits": 8}));
    cluster.add_pool_with("ipv6", json!({"ipv6": "fd00:60::/48", "perNodeHostBits": 8}));
    let edit =
        |name: &str, patch: Value| cluster.try_send(Method::PATCH, &format!("{POOLS}/{name}?dryRun=All"), &patch);

    for name in ["lax", "full", "ipv4", "ipv6"] {
        edit(name, json!({"metadata": {"finalizers": [FINALIZER]}})).unwrap();
    }
    edit("ipv4", json!({"spec": {"ipv6": null}})).unwrap();
    edit("ipv6", json!({"spec": {"ipv4": ""}})).unwrap();

    let west = selecting("west", "", 8)["nodeSelector"].take();
    let refused = [
        ("full", json!({"perNodeHostBits": 7})),
        ("full", json!({"perNodeHostBitsIPv6": 63})),
        ("full", json!({"perNodeHostBitsIPv6": null})),
        ("full", json!({"ipv4": "10.60.0.0/21"})),
        ("full", json!({"ipv4": ""})),
        ("full", json!({"ipv6": "fd00:61::/48"})),
        ("full", json!({"nodeSelector": west})),
        ("full", json!({"nodeSelector": null})),
        ("ipv4", json!({"ipv6": "fd00:60::/48"})),
        ("ipv4", json!({"ipv6": null, "perNodeHostBits": 7})),
        ("ipv6", json!({"ipv4": "10.60.0.0/22"})),
        ("ipv6", json!({"perNodeHostBitsIPv6": 8})),
        ("ipv6", json!({"nodeSelector": {"nodeSelectorTerms": []}})),
    ];
    for (name, spec) in refused {
        let answer = edit(name, json!({"spec": spec}));
        assert!(answer.as_ref().is_err_and(|(_, why)| why.contains("immutable")), "{name} {spec}: {answer:?}");
    }
}
