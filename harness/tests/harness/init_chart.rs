//! `init --chart`

use std::fs;

use rstest::rstest;
use serde_json::{Value, json};

use crate::common::workplace::{Workplace, place};

fn valid_target(place: &Workplace, file: &str) -> Value {
    place.run(&format!("validate {file}"), 0);
    serde_yaml::from_str(&place.read(file)).unwrap()
}

#[rstest]
fn the_controllers_chart_gets_a_pool_object(place: Workplace) {
    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../controller/chart");
    std::os::unix::fs::symlink(chart, place.path("chart")).unwrap();
    let next = "ipamcheck run --target target.yaml --backend kind --scenario new-node";
    place.run("init --chart chart", 0).says(&["5 TODOs", next]);
    let target = valid_target(&place, "target.yaml");
    assert_eq!(target["name"], "clustercidr-controller");
    assert_eq!(target["profiles"], json!(["core", "ha", "cluster-cidr"]));
    assert!(place.path(target["chart"]["path"].as_str().unwrap()).join("Chart.yaml").exists());
    assert_eq!(target["chart"]["values"]["replicas"], "{{ replicas }}");
    assert!(target["chart"]["values"]["clusterCIDR"].is_null());
    assert_eq!(target["poolObject"]["apiVersion"], "networking.x-k8s.io/v1");
    assert!(place.read("target.yaml").contains("#   - name: \"clustercidr-controller:"));
}

#[rstest]
fn a_chart_that_does_not_render_is_drafted_from_its_values(place: Workplace) {
    fs::create_dir_all(place.path("acme/templates")).unwrap();
    fs::create_dir(place.path("out")).unwrap();
    place.write("acme/Chart.yaml", "apiVersion: v2\nname: Acme_IPAM\nversion: 1.0.0\n");
    place.write("acme/values.yaml", "ipam: {podCIDRs: [], nodeCIDRMaskSize: 24}\n");
    place.write("acme/templates/a.yaml", "a: {{ required \"give a token\" .Values.token }}\n");
    place.run("init --chart acme out/acme.yaml", 0);
    let target = valid_target(&place, "out/acme.yaml");
    let ipam = json!({"podCIDRs": "{{ pool.ranges }}", "nodeCIDRMaskSize": "{{ pool.maskIPv4 }}"});
    assert_eq!(target["name"], "acme-ipam");
    assert_eq!(target["chart"], json!({"path": "../acme", "values": {"ipam": ipam}}));
    assert!(place.read("out/acme.yaml").lines().any(|it| it.starts_with("# TODO:") && it.ends_with("give a token")));

    place.write("mine.yaml", "mine");
    place.run("init --chart acme mine.yaml", 2).says(&["mine.yaml exists already"]);
    assert_eq!(place.read("mine.yaml"), "mine");
}

#[rstest]
#[case("--chart missing", &["cannot use missing as a chart", "a folder that has a Chart.yaml"])]
#[case("--chart empty", &["cannot use empty as a chart", "a folder that has a Chart.yaml"])]
#[case("--chart empty --existing", &["cannot be used with"])]
#[case("--chart empty --from reference", &["cannot be used with"])]
fn bad_input_writes_no_file(place: Workplace, #[case] flags: &str, #[case] message: &[&str]) {
    fs::create_dir(place.path("empty")).unwrap();
    place.run(&format!("init {flags}"), 2).says(message);
    assert!(!place.path("target.yaml").exists());
}
