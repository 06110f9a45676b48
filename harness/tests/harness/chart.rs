//! The controller's Helm chart and Dockerfile. These tests are here because the harness can fetch Helm.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use rstest::rstest;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::common::IPAMCHECK;

const CONTROLLER_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../controller");

static HELM: LazyLock<String> = LazyLock::new(|| output_of(IPAMCHECK, "fetch helm").trim_end().into());

/// The exit code, and what was printed.
fn run(program: &str, args: &str) -> (Option<i32>, String) {
    let output = Command::new(program).args(args.split_whitespace()).current_dir(CONTROLLER_FOLDER).output().unwrap();
    let text = if output.status.success() { output.stdout } else { [output.stdout, output.stderr].concat() };
    (output.status.code(), String::from_utf8(text).unwrap())
}

fn output_of(program: &str, args: &str) -> String {
    let (code, text) = run(program, args);
    assert_eq!(code, Some(0), "{text}");
    text
}

fn helm(args: &str) -> String {
    output_of(&HELM, args)
}

fn all_rendered(template: &str, flags: &str) -> Vec<Value> {
    let text = helm(&format!("template chart --show-only templates/{template}.yaml {flags}"));
    serde_yaml::Deserializer::from_str(&text).map(|document| Value::deserialize(document).unwrap()).collect()
}

fn rendered(template: &str, flags: &str) -> Value {
    all_rendered(template, flags).remove(0)
}

fn read(file: &str) -> String {
    fs::read_to_string(format!("{CONTROLLER_FOLDER}/{file}")).unwrap()
}

#[test]
fn the_stored_manifest_is_current() {
    // Versions of Helm differ in their blank lines.
    let lines = |text: &str| Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned));
    let stored = include_str!("../../targets/manifests/clustercidr-controller.yaml");
    let fresh = helm("template clustercidr-controller chart --namespace kube-system --include-crds");
    assert!(lines(stored) == lines(&fresh), "the manifest is stale: run controller/generate.sh");
}

#[test]
fn the_chart_is_sound_and_has_the_version_of_the_crate() {
    helm("lint --strict chart --set podMonitor.enabled=true,alerts.enabled=true");
    let chart: serde_yaml::Value = serde_yaml::from_str(&helm("show chart chart")).unwrap();
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn chart_values_reach_the_pod_as_flags_that_the_controller_accepts() {
    let values =
        r"image.repository=example.test/c,image.tag=7,apiServer.host=192.0.2.1,clusterCIDR=10.0.0.0/16\,fd00::/48";
    let deployment = rendered("deployment", &format!("--set {values}"));
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "example.test/c:7");
    assert_eq!([&container["env"][0]["value"], &container["env"][1]["value"]], ["192.0.2.1", "6443"]);

    let args: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
    assert!(args.contains(&"--cluster-cidr=10.0.0.0/16,fd00::/48".to_owned()), "{args:?}");
    let (code, text) = run(IPAMCHECK, &format!("clustercidr-controller {} --kubeconfig=missing", args.join(" ")));
    assert!(code == Some(1) && text.contains("cannot use the kubeconfig missing"), "{text}");
}

#[test]
fn the_chart_refuses_a_misspelt_value() {
    let (code, text) = run(&HELM, "template chart --set clusterCidr=10.0.0.0/16");
    assert!(code != Some(0) && text.contains("clusterCidr"), "{text}");
}

#[test]
fn a_proxy_reaches_the_pod_as_the_variables_that_kubectl_reads() {
    let values =
        r"proxy.url=http://proxy.test:3128,proxy.noProxy=a.test\,b.test,extraEnv[0].name=A,extraEnv[0].value=b";
    let deployment = rendered("deployment", &format!("--set {values}"));
    let wanted = json!([
        {"name": "HTTPS_PROXY", "value": "http://proxy.test:3128"},
        {"name": "NO_PROXY", "value": "a.test,b.test"},
        {"name": "A", "value": "b"},
    ]);
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["env"], wanted);
}

/// As after `helm upgrade --reuse-values` from 0.1.0.
#[test]
fn the_chart_does_without_the_values_that_it_has_gained() {
    let chart = "template chart --set proxy=null,extraEnv=null,podMonitor=null,admissionPolicy=null";
    assert_eq!(helm(&format!("{chart},alerts=null")), helm("template chart"));
    let bare = rendered("alerts", "--set alerts.enabled=true,alerts.labels=null,alerts.poolFullPercent=null");
    assert_eq!(bare, rendered("alerts", "--set alerts.enabled=true"));
}

#[test]
fn each_replica_is_a_deployment_with_a_port_of_its_own() {
    let deployments = all_rendered("deployment", "--set replicas=3,port=7000");
    assert_eq!(deployments.len(), 3);
    for (deployment, (suffix, port)) in deployments.iter().zip([("", 7000), ("-2", 7001), ("-3", 7002)]) {
        assert_eq!(deployment["metadata"]["name"], format!("clustercidr-controller{suffix}"));
        assert_eq!(deployment["spec"]["replicas"], 1);
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["args"][1], format!("--bind-address=:{port}"));
        assert_eq!(container["ports"][0]["hostPort"], port);
    }
    let stopped = all_rendered("deployment", "--set replicas=0");
    assert_eq!(Vec::from_iter(stopped.iter().map(|it| &it["spec"]["replicas"])), [0]);
}

#[test]
fn replicas_prefer_different_nodes_unless_the_user_gives_an_anti_affinity() {
    let affinity = |flags| rendered("deployment", flags)["spec"]["template"]["spec"]["affinity"].take();
    let usual = affinity("");
    assert!(usual["nodeAffinity"].is_object());
    assert!(usual["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"].is_array());
    assert_eq!(affinity("--set affinity=null"), json!({"podAntiAffinity": usual["podAntiAffinity"]}));
    assert_eq!(affinity("--set affinity.podAntiAffinity.own=1")["podAntiAffinity"], json!({"own": 1}));
}

/// Argo CD passes the cluster's version and kinds, as `helm install` finds them.
#[rstest]
#[case("", true)]
#[case("--set admissionPolicy.enabled=false", false)]
#[case("--kube-version 1.30.0-eks-1", true)]
#[case("--kube-version 1.29.9", false)]
#[case("-a apps/v1/Deployment", false)]
#[case("-a apps/v1/Deployment -a admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy", true)]
fn the_admission_policy_is_rendered_where_its_api_exists(#[case] flags: &str, #[case] is_rendered: bool) {
    let text = helm(&format!("template chart {flags}"));
    assert_eq!(text.matches("kind: ValidatingAdmissionPolicy").count(), if is_rendered { 2 } else { 0 });
}

#[test]
fn pods_tolerate_the_taints_of_rke2_servers() {
    let deployment = rendered("deployment", "");
    let tolerations = deployment["spec"]["template"]["spec"]["tolerations"].as_array().unwrap();
    for key in ["node-role.kubernetes.io/etcd", "node-role.kubernetes.io/control-plane", "CriticalAddonsOnly"] {
        assert!(tolerations.contains(&json!({"key": key, "operator": "Exists"})), "{key}");
    }
}

#[test]
fn the_pod_monitor_is_optional_and_finds_the_pods_and_their_port() {
    assert!(!helm("template chart").contains("monitoring.coreos.com"));
    let monitor = rendered("podmonitor", "--set podMonitor.enabled=true,podMonitor.labels.release=mine");
    let pod = &rendered("deployment", "")["spec"]["template"];
    assert_eq!(monitor["metadata"]["labels"]["release"], "mine");
    let selector = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
    assert!(!selector.is_empty() && selector.iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value));
    assert_eq!(monitor["spec"]["podMetricsEndpoints"][0]["port"], pod["spec"]["containers"][0]["ports"][0]["name"]);
}

#[test]
#[ignore = "needs promtool on PATH; .ci/run installs it and runs this"]
fn alerts_fire_when_they_should_and_only_then() {
    let folder = tempfile::tempdir().unwrap();
    let rules = rendered("alerts", "--set alerts.enabled=true,alerts.ignoredPools=old-.*");
    fs::write(folder.path().join("rules.json"), rules["spec"].to_string()).unwrap();
    fs::write(folder.path().join("tests.yaml"), include_str!("../files/alert-tests.yaml")).unwrap();
    for args in [["check", "rules", "rules.json"], ["test", "rules", "tests.yaml"]] {
        let output = Command::new("promtool").args(args).current_dir(&folder).output().expect("promtool is on PATH");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    }
}

#[test]
fn every_alert_has_a_test_and_a_line_in_the_runbook() {
    let (runbook, rules) = (read("../docs/controller-runbook.md"), rendered("alerts", "--set alerts.enabled=true"));
    for rule in rules["spec"]["groups"][0]["rules"].as_array().unwrap() {
        let alert = rule["alert"].as_str().unwrap();
        assert!(runbook.contains(&format!("| `{alert}` |")), "the runbook lacks {alert}");
        assert!(include_str!("../files/alert-tests.yaml").contains(alert), "{alert} has no test");
    }
}

/// Docker's legacy builder runs every stage, whether the context is the repository or a folder with one binary.
#[test]
fn no_stage_of_the_dockerfile_needs_one_kind_of_context() {
    let dockerfile = read("Dockerfile");
    for line in dockerfile.lines() {
        match Vec::from_iter(line.split_whitespace())[..] {
            ["COPY" | "ADD", source, ..] => assert!(source == "." || source == "--from=binary", "{line}"),
            ["RUN", ..] => assert!(line.starts_with(r#"RUN if [ "$BINARY" = compiled ]"#), "{line}"),
            _ => {}
        }
    }
}
