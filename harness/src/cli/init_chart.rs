//! `ipamcheck init --chart`: drafts a target file from what Helm says of a chart.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::progress::Progress;
use crate::cluster::DEFAULT_KUBERNETES;
use crate::host::binaries::{Sources, locate};
use crate::host::process::Invocation;
use crate::model::error::{Error, Result};
use crate::spec::target::manifest;
use crate::spec::yaml::Source;

const GIVE_A_CHART: &str = "give --chart a folder that has a Chart.yaml, or a .tgz from `helm package` or `helm pull`";

/// The fields of a ClusterCIDR's spec, each with the field of `pool` that fills it.
const CLUSTER_CIDR_FIELDS: [(&str, &str); 5] = [
    ("perNodeHostBits", "hostBits"),
    ("perNodeHostBitsIPv6", "hostBitsIPv6"),
    ("ipv4", "ipv4"),
    ("ipv6", "ipv6"),
    ("nodeSelector", "selector"),
];

#[derive(Default)]
struct Chart {
    /// A valid name for a target and a Helm release.
    name: String,
    /// The template for `chart.path`.
    path: String,
    values: Value,
    /// What it renders with its default values, or else only its CRDs.
    objects: Vec<Value>,
    /// Why parts of it could not be read.
    problems: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Replicas,
    PodRange,
    MaskSize,
    ServiceRange,
}

/// A Helm value that seems to have a role, and the template expression for it.
struct Guess<'a> {
    keys: Vec<&'a str>,
    role: Role,
    expression: String,
}

/// The text of a target file for this chart, to be saved as `file`.
pub(super) async fn draft(given: &Path, file: &Path) -> Result<String> {
    let unusable = |why: String| Error::usage(format!("cannot use {} as a chart: {why}", given.display()));
    // Helm could take a relative path for a flag, or for a chart in a repository.
    let path = given.canonicalize().map_err(|error| unusable(error.to_string()).help(GIVE_A_CHART))?;
    let written = chart_path(&path, file).ok_or_else(|| unusable("its path is not UTF-8".into()).help("rename it"))?;
    let progress = Progress::new(None);
    let program = locate("helm", DEFAULT_KUBERNETES, &Sources::default(), &progress.notify()).await?;
    drop(progress);
    let helm = |args: &[&str]| Invocation::new(&program).args(args).arg(&path);

    let metadata = documents(helm(&["show", "chart"])).await.map_err(|error| match helm_message(&error) {
        Some(message) => unusable(message).help(GIVE_A_CHART),
        None => error,
    })?;
    let metadata = metadata.into_iter().next().unwrap_or_default();
    if metadata["type"] == "library" {
        return Err(unusable("it is a library chart".into()).help("give --chart the chart that depends on it"));
    }
    let mut chart = Chart { name: target_name(text(&metadata["name"])), path: written, ..Chart::default() };
    let explain = |error: Error| helm_message(&error).unwrap_or_else(|| error.to_string());
    match documents(helm(&["show", "values"])).await {
        Ok(values) => chart.values = values.into_iter().next().unwrap_or_default(),
        Err(error) => {
            chart.problems.push(format!("Set `values` yourself, as the defaults are unreadable: {}", explain(error)))
        }
    }
    let flags = ["--include-crds", "--skip-tests", "--namespace=kube-system", "--kube-version", DEFAULT_KUBERNETES];
    match documents(helm(&["template", chart.name.as_str()]).args(flags)).await {
        Ok(objects) => chart.objects = objects,
        Err(error) => {
            chart.problems.push(format!("Make sure it renders with `values`. With its defaults: {}", explain(error)));
            chart.objects = documents(helm(&["show", "crds"])).await.unwrap_or_default();
        }
    }
    Ok(target_file(&chart))
}

pub(super) fn count_todos(file: &str) -> usize {
    file.lines().filter(|line| line.trim_start().starts_with("# TODO:")).count()
}

async fn documents(helm: Invocation) -> Result<Vec<Value>> {
    manifest(&Source::new("Helm's output", &helm.read().await?))
}

/// Helm's own complaint, without the command line.
fn helm_message(error: &Error) -> Option<String> {
    let whole = error.to_string();
    let (_, message) = whole.split_once("\nError: ")?;
    Some(message.split("Use --debug").next()?.trim().to_owned())
}

/// The template for the canonical path `chart`, relative to the folder of `file` where that can be.
fn chart_path(chart: &Path, file: &Path) -> Option<String> {
    let folder = std::path::absolute(file).ok().and_then(|file| file.parent()?.canonicalize().ok());
    let path = folder.map_or_else(|| chart.to_owned(), |folder| relative(chart, &folder));
    // A path that needs escaping is a template, and those are resolved against the working folder.
    Some(literal(if path.to_str()?.contains('{') { chart.to_str()? } else { path.to_str()? }))
}

fn relative(path: &Path, folder: &Path) -> PathBuf {
    let shared = path.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    let path: PathBuf = up.chain(path.components().skip(shared)).collect();
    if path.as_os_str().is_empty() { ".".into() } else { path }
}

fn target_name(chart: &str) -> String {
    let words = chart.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = Vec::from_iter(words).join("-").to_ascii_lowercase();
    // The release is named after the target, and Helm allows no more.
    name.truncate(53);
    if name.is_empty() { "my-allocator".into() } else { name.trim_end_matches('-').into() }
}

fn target_file(chart: &Chart) -> String {
    let crds = Vec::from_iter(chart.objects.iter().filter(|it| it["kind"] == "CustomResourceDefinition"));
    let cluster_cidr = crds.iter().find(|crd| crd["spec"]["names"]["kind"] == "ClusterCIDR" && has_field(crd, "ipv4"));
    let mut guesses = guesses_under(&[], &chart.values);
    // Of several counts, the least nested is the likeliest to be the allocator's.
    let counts = guesses.iter().filter(|it| it.role == Role::Replicas).map(|it| &it.keys);
    let count = counts.min_by_key(|keys| keys.len()).cloned();
    guesses.retain(|guess| match guess.role {
        Role::Replicas => Some(&guess.keys) == count.as_ref(),
        Role::PodRange | Role::MaskSize => cluster_cidr.is_none(),
        Role::ServiceRange => true,
    });
    let has = |role: Role| guesses.iter().any(|guess| guess.role == role);
    let profiles = [("core", true), ("ha", has(Role::Replicas)), ("cluster-cidr", cluster_cidr.is_some())];
    let features = [
        ("multiplePools", cluster_cidr.is_some()),
        ("selectors", cluster_cidr.is_some_and(|crd| has_field(crd, "nodeSelector"))),
        ("serviceRanges", has(Role::ServiceRange)),
        ("replicas", has(Role::Replicas)),
    ];
    let list = |all: &[(&str, bool)]| Vec::from_iter(all.iter().filter(|it| it.1).map(|it| it.0)).join(", ");

    let mut lines = vec![
        "# Tells ipamcheck how to install an allocator from its Helm chart, with `--backend kind`.".to_owned(),
        "# Strings are templates, and `pool` is the pool of the scenario. Check it with `ipamcheck validate`.".into(),
        format!("apiVersion: ipamcheck/v1\nkind: Target\nname: {}\n", quote(&chart.name)),
        todo("Check these claims; see `ipamcheck list profiles`. Add ipv6 if it is supported."),
        format!("profiles: [{}]\nfamilies: [ipv4]\nfeatures: [{}]\n", list(&profiles), list(&features)),
    ];
    lines.extend(chart.problems.iter().map(|problem| todo(problem)));
    lines.push(format!("chart:\n  path: {}", quote(&chart.path)));
    lines.push(if guesses.is_empty() { "  values: {}" } else { "  values:" }.into());
    lines.extend(value_lines(&guesses));
    lines.push(String::new());
    if let Some(crd) = cluster_cidr {
        let fields = CLUSTER_CIDR_FIELDS.iter().filter(|(field, _)| has_field(crd, field));
        lines.extend(pool_object_head(crd));
        lines.extend(fields.map(|(field, from)| format!("    {field}: \"{{{{ pool.{from} }}}}\"")));
        lines.push(todo("Name the finalizer that it puts on pools, if any."));
        lines.push("# poolFinalizer: networking.x-k8s.io/cluster-cidr-finalizer\n".into());
    } else if !has(Role::PodRange) {
        lines.push(todo("No value looks like a pod range. If there is one, set it to \"{{ pool.ipv4 }}\"."));
        let kinds = Vec::from_iter(crds.iter().map(|crd| text(&crd["spec"]["names"]["kind"])));
        let likeliest = kinds.iter().position(|kind| kind.contains("Pool")).unwrap_or(0);
        if let Some(crd) = crds.get(likeliest) {
            lines.push(todo(&format!("If pools are objects, complete this. The chart defines {}.", kinds.join(", "))));
            lines.extend(pool_object_head(crd).iter().map(|line| format!("# {line}")));
            lines.push("#     cidr: \"{{ pool.ipv4 }}\"\n#     maskSize: \"{{ pool.maskIPv4 }}\"".into());
        }
        lines.push(String::new());
    }
    let images = BTreeSet::from_iter(chart.objects.iter().flat_map(images_in));
    if !images.is_empty() {
        lines.push(todo("Uncomment those that the nodes cannot pull, to load them from Docker or podman."));
        lines.push("# localImages:".into());
        lines.extend(images.iter().map(|image| format!("#   - name: {}", quote(&literal(image)))));
    }
    format!("{}\n", lines.join("\n").trim_end())
}

/// In the order of the values, so that guesses with the same parent are adjacent.
fn guesses_under<'a>(keys: &[&'a str], value: &'a Value) -> Vec<Guess<'a>> {
    let Value::Object(fields) = value else {
        let found = guess(keys, value).map(|(role, expression)| Guess { keys: keys.to_vec(), role, expression });
        return Vec::from_iter(found);
    };
    // A key cannot be escaped: it is checked as a template, but reaches Helm as it is written.
    let plain = fields.iter().filter(|(key, _)| !key.contains('{'));
    plain.flat_map(|(key, value)| guesses_under(&[keys, &[key.as_str()]].concat(), value)).collect()
}

/// Goes by a value's name and the type of its default. An expression that gives `none` leaves the default alone.
fn guess(keys: &[&str], default: &Value) -> Option<(Role, String)> {
    let (key, parents) = keys.split_last()?;
    let name = key.to_ascii_lowercase().replace(['-', '_'], "");
    let family = ["4", "6"].into_iter().find(|digit| name.contains(&format!("v{digit}")));
    let name = ["ipv4", "ipv6", "v4", "v6"].iter().fold(name, |name, word| name.replace(*word, ""));
    let (range, mask) =
        (format!("pool.ipv{}", family.unwrap_or("4")), format!("pool.maskIPv{}", family.unwrap_or("4")));
    let is_number = default.is_number() || default.is_null();
    if matches!(name.as_str(), "replicas" | "replicacount") {
        return is_number.then(|| (Role::Replicas, "replicas".into()));
    }
    if name.contains("masksize") || name.ends_with("cidrmask") {
        let expression = if is_number { mask } else { format!("{mask} | string if {mask} else none") };
        return (is_number || default.is_string()).then_some((Role::MaskSize, expression));
    }
    let singular = name.trim_end_matches("list").trim_end_matches('s');
    let is_list = match default {
        Value::Array(items) if items.iter().all(Value::is_string) => true,
        Value::String(_) => false,
        Value::Null => singular != name,
        _ => return None,
    };
    let owner = ["cidr", "subnet", "range", "network"].into_iter().find_map(|noun| singular.strip_suffix(noun))?;
    // A bare `cidr` is that of its parent, and at the top that of the pods.
    let owner = if owner.is_empty() { parents.last().unwrap_or(&"pod").to_ascii_lowercase() } else { owner.into() };
    if owner.contains("service") || owner.contains("svc") {
        let expression = if is_list { "serviceRanges or none" } else { "serviceRanges | join(',') or none" };
        return (family != Some("6")).then(|| (Role::ServiceRange, expression.into()));
    }
    let expression = match (is_list, family) {
        (true, None) => "pool.ranges".into(),
        (true, Some(_)) => format!("[{range}] if {range} else none"),
        (false, _) => range,
    };
    ["pod", "cluster", "pool", "ipam"]
        .into_iter()
        .any(|word| owner.contains(word))
        .then_some((Role::PodRange, expression))
}

fn value_lines(guesses: &[Guess<'_>]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut previous: &[&str] = &[];
    for Guess { keys, role, expression } in guesses {
        let what = match role {
            Role::Replicas => "the allocator's replica count",
            Role::PodRange => "the range that nodes get their blocks from",
            Role::MaskSize => "the prefix length of a node's block",
            Role::ServiceRange => "the Service range to keep out of",
        };
        let shared = keys.iter().zip(previous).take_while(|(a, b)| a == b).count();
        for (depth, key) in keys.iter().enumerate().skip(shared) {
            let indent = "  ".repeat(depth + 2);
            let is_word = !key.eq_ignore_ascii_case("null") && key.chars().all(|c| c.is_ascii_alphanumeric());
            let key = if is_word && !key.is_empty() { (*key).to_owned() } else { quote(key) };
            if depth + 1 < keys.len() {
                lines.push(format!("{indent}{key}:"));
            } else {
                lines.push(format!("{indent}{}", todo(&format!("Check that this is {what}."))));
                lines.push(format!("{indent}{key}: \"{{{{ {expression} }}}}\""));
            }
        }
        previous = keys.as_slice();
    }
    lines
}

/// The version of a CRD to write objects in: the stored one, if it is served.
fn version(crd: &Value) -> &Value {
    let served = crd["spec"]["versions"].as_array().into_iter().flatten().filter(|it| it["served"] != false);
    served.min_by_key(|it| it["storage"] != true).unwrap_or(&Value::Null)
}

fn has_field(crd: &Value, field: &str) -> bool {
    version(crd)["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].get(field).is_some()
}

/// The lines of `poolObject`, up to the fields of its spec.
fn pool_object_head(crd: &Value) -> [String; 5] {
    let spec = &crd["spec"];
    let api_version = format!("{}/{}", text(&spec["group"]), text(&version(crd)["name"]));
    let namespace = if spec["scope"] == "Namespaced" { ", namespace: kube-system" } else { "" };
    [
        "poolObject:".into(),
        format!("  apiVersion: {}", quote(&literal(&api_version))),
        format!("  kind: {}", quote(&literal(text(&spec["names"]["kind"])))),
        format!("  metadata: {{name: \"{{{{ pool.name }}}}\"{namespace}}}"),
        "  spec:".into(),
    ]
}

/// The images of a Pod, or of the pod template in a workload.
fn images_in(object: &Value) -> Vec<&str> {
    let paths = ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];
    let pods = paths.into_iter().filter_map(|path| object.pointer(path));
    let lists = pods.flat_map(|pod| [&pod["initContainers"], &pod["containers"]]);
    lists.filter_map(Value::as_array).flatten().filter_map(|container| container["image"].as_str()).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A template that renders as this text.
fn literal(text: &str) -> String {
    text.replace('{', "{{ '{' }}")
}

/// Whether YAML forbids this character, or some parser ends a line at it.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// A YAML string, on one line.
fn quote(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if is_unprintable(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
}

fn todo(text: &str) -> String {
    format!("# TODO: {}", text.replace(is_unprintable, " "))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::spec::target::Target;

    /// The file's text and its fields, once it has loaded as a target.
    fn drafted(chart: Chart) -> (String, Value) {
        let file = target_file(&Chart { name: "acme".into(), path: "acme".into(), ..chart });
        let source = Source::new("target.yaml", &file);
        assert_eq!(Target::from_source(&source, None, &BTreeMap::new()).unwrap().name(), "acme");
        let fields = serde_yaml::from_str(&file).unwrap();
        (file, fields)
    }

    fn crd(group: &str, kind: &str) -> Value {
        let spec = json!({"properties": {"ipv4": {}, "perNodeHostBits": {}}});
        let stored =
            json!({"name": "v2", "storage": true, "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}});
        let spec = json!({"group": group, "names": {"kind": kind}, "versions": [{"name": "v1"}, stored]});
        json!({"kind": "CustomResourceDefinition", "spec": spec})
    }

    #[rstest]
    #[case("clusterCIDR", json!(""), Some("{{ pool.ipv4 }}"))]
    #[case("podCidrv6", json!(null), Some("{{ pool.ipv6 }}"))]
    #[case("podCIDRs", json!(null), Some("{{ pool.ranges }}"))]
    #[case("clusterPoolIPv4PodCIDRList", json!(["10.0.0.0/8"]), Some("{{ [pool.ipv4] if pool.ipv4 else none }}"))]
    #[case("nodeCIDRMaskSizeIPv6", json!(64), Some("{{ pool.maskIPv6 }}"))]
    #[case("node-cidr-mask-size", json!("24"), Some("{{ pool.maskIPv4 | string if pool.maskIPv4 else none }}"))]
    #[case("serviceClusterIPRange", json!(""), Some("{{ serviceRanges | join(',') or none }}"))]
    #[case("serviceCIDRs", json!([]), Some("{{ serviceRanges or none }}"))]
    #[case("replicaCount", json!(1), Some("{{ replicas }}"))]
    #[case("requirePodCIDR", json!(false), None)]
    #[case("loadBalancerSourceRanges", json!([]), None)]
    fn values_are_guessed_by_name_and_type(#[case] key: &str, #[case] default: Value, #[case] wanted: Option<&str>) {
        let (_, fields) = drafted(Chart { values: json!({"a": {key: default}}), ..Chart::default() });
        assert_eq!(fields["chart"]["values"]["a"][key].as_str(), wanted);
    }

    #[test]
    fn only_the_least_nested_replica_count_is_set() {
        let values = json!({"ui": {"web": {"replicas": 1}}, "ipam": {"replicas": 2, "cidr": ""}});
        let (file, fields) = drafted(Chart { values, ..Chart::default() });
        assert_eq!(
            fields["chart"]["values"],
            json!({"ipam": {"replicas": "{{ replicas }}", "cidr": "{{ pool.ipv4 }}"}})
        );
        assert_eq!(fields["profiles"], json!(["core", "ha"]));
        assert_eq!(count_todos(&file), 3);
    }

    #[test]
    fn a_cluster_cidr_replaces_range_values_and_has_only_the_fields_of_its_schema() {
        let objects = vec![crd("acme.io", "ClusterCIDR")];
        let (_, fields) = drafted(Chart { values: json!({"podCIDR": ""}), objects, ..Chart::default() });
        assert_eq!(fields["chart"]["values"], json!({}));
        assert_eq!(fields["features"], json!(["multiplePools"]));
        assert_eq!(fields["poolObject"]["apiVersion"], "acme.io/v2");
        let spec = json!({"perNodeHostBits": "{{ pool.hostBits }}", "ipv4": "{{ pool.ipv4 }}"});
        assert_eq!(fields["poolObject"]["spec"], spec);
    }

    #[test]
    fn other_crds_get_a_commented_pool_object() {
        let objects = vec![crd("acme.io", "Peer"), crd("acme.io", "IPPool")];
        let (file, fields) = drafted(Chart { objects, ..Chart::default() });
        assert!(file.contains("defines Peer, IPPool.") && file.contains("#   kind: \"IPPool\""), "{file}");
        assert!(fields["poolObject"].is_null());
    }

    #[rstest]
    fn text_from_the_chart_stays_text(
        #[values("{{ a }}", "{% a", "a\nb: [", "a\u{85}b: [", "\"a\\: #", "null")] odd: &str,
        #[values(true, false)] has_cluster_cidr: bool,
    ) {
        let pod = json!({"kind": "Pod", "spec": {"containers": [{"image": odd}]}});
        let objects = vec![crd(odd, if has_cluster_cidr { "ClusterCIDR" } else { odd }), pod];
        let values = json!({odd: {"replicas": 1}});
        let (_, fields) = drafted(Chart { values, objects, problems: vec![odd.into()], ..Chart::default() });
        assert_eq!(fields["chart"]["values"].get(odd).is_some(), !odd.contains('{'));
    }

    #[rstest]
    #[case("Acme_IPAM {{ x }}", "acme-ipam-x")]
    #[case("__", "my-allocator")]
    fn any_chart_names_a_target(#[case] chart: &str, #[case] name: &str) {
        assert_eq!(target_name(chart), name);
    }

    #[rstest]
    #[case("/a", "b/chart")]
    #[case("/a/c/d", "../../b/chart")]
    #[case("/a/b/chart", ".")]
    fn the_path_is_relative_to_the_folder(#[case] folder: &str, #[case] path: &str) {
        assert_eq!(relative(Path::new("/a/b/chart"), Path::new(folder)), Path::new(path));
    }
}
