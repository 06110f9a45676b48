//! What target files render, and what is said about bad ones.

use rstest::rstest;

use super::*;

const HEAD: &str = "apiVersion: ipamcheck/v1\nkind: Target\nname: acme\nprofiles: [core]\n";

fn target(rest: &str, settings: &[(&str, &str)]) -> Result<Target> {
    let settings = settings.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    Target::from_source(&Source::new("acme.yaml", &format!("{HEAD}{rest}")), Some(Path::new("/etc/acme")), &settings)
}

fn claim(fields: &str) -> String {
    format!("command: [x]\nblocks: {{claims: [{{apiVersion: v1, kind: A, {fields}}}]}}")
}

fn pool() -> Pool {
    serde_json::from_value(json!({"name": "main", "ipv4": "10.60.0.0/22", "hostBits": 8})).unwrap()
}

fn launch(target: &Target) -> Launch {
    target.launch(&Setting::sample(&[pool()])).unwrap()
}

#[test]
fn each_argument_stays_one_argument_and_empty_ones_go() {
    let command = "command: [bin/ipam, '{{ pool.ipv4 }}/{{ pool.maskIPv4 }}', '{{ pool.ipv6 }}', '{{ replicas > 1 }}', '{{ note }}']";
    let target = target(&format!("variables: {{note: }}\n{command}"), &[("note", "a b; $(c) {{ d }} <e>")]).unwrap();
    assert_eq!(launch(&target).command, ["/etc/acme/bin/ipam", "10.60.0.0/22/24", "false", "a b; $(c) {{ d }} <e>"]);
}

#[test]
fn no_quiet_is_too_short_to_prove_anything() {
    assert_eq!(target("command: [x]\nquiet: 0", &[]).unwrap().file.quiet().as_millis(), 250);
}

#[rstest]
#[case("/readyz?verbose", true)]
#[case("readyz", false)]
#[case("@example.com/", false)]
#[case("/a b", false)]
fn a_path_can_name_no_other_host(#[case] path: &str, #[case] is_valid: bool) {
    assert_eq!(target(&format!("command: [x]\nready: {{path: '{path}'}}"), &[]).is_ok(), is_valid);
}

#[test]
fn a_config_file_keeps_its_last_newline() {
    let target = target("command: [x]\nfiles: {a.conf: \"bits = {{ pool.hostBits }}\\n\"}", &[]).unwrap();
    assert_eq!(launch(&target).files["a.conf"], "bits = 8\n");
}

#[test]
fn a_pool_object_keeps_types_and_leaves_out_what_the_pool_lacks() {
    let spec =
        "{bits: '{{ pool.hostBits }}', v6: '{{ pool.ipv6 }}', all: '{{ pool.ranges }}', mask: '/{{ pool.maskIPv4 }}'}";
    let object =
        format!("poolObject: {{apiVersion: a/v1, kind: P, metadata: {{name: '{{{{ pool.name }}}}'}}, spec: {spec}}}");
    let rendered = target(&format!("command: [x]\n{object}"), &[]).unwrap().pool_object(&pool()).unwrap().unwrap();
    assert_eq!(rendered["spec"], json!({"bits": 8, "all": ["10.60.0.0/22"], "mask": "/24"}));
}

#[rstest]
#[case("comand: [x]", "acme.yaml:5:1: unknown field `comand`", "did you mean `command`?")]
#[case("command: [x, '{{ kubconfig }}']", "acme.yaml:5:14: `kubconfig` has no value", "did you mean `kubeconfig`?")]
#[case("command: [x, '{{ pool.maskIpv4 }}']", "`pool.maskIpv4` has no value", "did you mean `pool.maskIPv4`?")]
#[case("command: [x, '{{ port']", "the template \"{{ port\" is wrong", "MiniJinja")]
#[case("command:\n- {{ kubeconfig }}", "acme.yaml:6:4: a key must be a word", "in quotes")]
#[case("command: x --flag", "expected a list", "brackets")]
#[case("command: [x]\nfeatures: [selector]", "unknown feature `selector`", "did you mean `selectors`?")]
#[case("command: [x]\nvariables: {binary: }", "the variable `binary` has no value", "--set binary=VALUE")]
#[case("command: [x]\nvariables: {pool: a}", "`pool` is a built-in name", "rename")]
#[case("command: [x]\nfiles: {../a: b}", "name is a path", "plain name")]
#[case("command: [x]\npatience: 60", "not a duration", "unit")]
#[case("command: [x]\nobjects: [{file: crd.yaml}]", "/etc/acme/crd.yaml: cannot read it", "check the path")]
#[case(&claim("node: '{{ objet.a }}', cidrs: x"), "acme.yaml:6:51: `objet` has no value", "did you mean `object`?")]
#[case(&claim("node: a, cidrs: '{{ item }}'"), "`item` has no value", "add `each`")]
#[case(&claim("node: a, cidrs: '{{ object'"), "is wrong", "MiniJinja")]
#[case("command: [x]\nblocks: {claims: []}", "there are no claims", "list one")]
#[case("command: [x]\nblocks: {object: {apiVersion: v1, kind: A, path: spec.cidrs}}", "no JSON Pointer", "/spec/cidrs")]
#[case("command: [x]\nblocks: {preset: [{object: {kind: A}}]}", "is not whole", "metadata.name")]
#[case(
    "command: [x]\nnodeObjects: [{apiVersion: v1, kind: A, metadata: {name: '{{ nod }}'}}]",
    "`nod` has no value",
    "did you mean `node`?"
)]
#[case(
    "command: [x, '{{ ports.helth }}']\nports: [health]",
    "`ports.helth` has no value",
    "did you mean `ports.health`?"
)]
#[case(
    "command: [x]\nports: [a]\ncompanions: [{name: c, command: [y], ports: [a]}]",
    "two ports have the same name",
    "rename"
)]
#[case("nodeCommand: [x]\nfeatures: [replicas]", "agents have no replicas", "leave")]
#[case("command: [x]\nfailOnLog: ['oops(']", "acme.yaml:6:13: this is no regular expression", "backslash")]
#[case("command: [x]\nblockSizes: {ipv4: {minMask: 28, maxMask: 20}}", "no block has such a size", "minMask")]
#[case("command: [x]\nnodeRetryCodes: [1]", "there is no agent", "nodeCommand")]
#[case("command: [x]\nenv: {A: '{{ node }}'}", "`node` has no value", "")]
#[case("command: [x]\npoolCommand: {create: [a], delete: [b]}", "there is no pool object", "poolObject")]
#[case("command: [x, '{{ \"a\" | hash(\"md5\") }}']", "sha256, sha512 or sha3-256", "")]
fn a_bad_file_gets_its_place_and_a_cure(#[case] rest: &str, #[case] message: &str, #[case] cure: &str) {
    let complaint = target(rest, &[]).unwrap_err().to_string();
    let (said, help) = complaint.split_once("help:").expect(&complaint);
    assert!(said.contains(message) && help.contains(cure), "{complaint}");
}

#[rstest]
#[case("'abc' | hash", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")]
#[case("'abc' | hash('sha3-256', 'base32')", "HKMF3J2P4IS3EBC4C4WWXU4QXWCV6CDOH2OVEW2GX7REKEKDCUZA")]
#[case("'FD00:60::/120' | dashed", "fd00-60---120")]
#[case("'10.0.0.0/26' | hostBits", "6")]
fn filters_give_what_vendors_compute(#[case] expression: &str, #[case] value: &str) {
    assert_eq!(template::text(&format!("{{{{ {expression} }}}}"), &json!({})).unwrap(), value);
}

#[test]
fn a_folder_of_manifests_is_installed_whole() {
    let folder = tempfile::tempdir().unwrap();
    let object = |name: &str| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
    let files = [
        ("b.yml", object("b")),
        ("a.yaml", object("a")),
        ("README.md", "# no".into()),
        ("kustomization.yaml", "kind: Kustomization".into()),
    ];
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let target = target(&format!("command: [x]\nobjects: [{{file: {}}}]", json!(folder.path())), &[]).unwrap();
    assert_eq!(Vec::from_iter(target.objects.iter().map(|it| &it["metadata"]["name"])), ["a", "b"]);
}

#[rstest]
#[case::has_it("{minMask: 17}", "ipv4-across-octets", None)]
#[case::lacks_an_unusual_size("{minMask: 20}", "ipv4-across-octets", Some(true))]
#[case::lacks_the_usual_size("{minMask: 28}", "ipv4-high", Some(false))]
fn only_a_target_with_the_usual_block_size_is_excused_from_others(
    #[case] masks: &str,
    #[case] row: &str,
    #[case] is_exempt: Option<bool>,
) {
    let target = target(&format!("command: [x]\nblockSizes: {{ipv4: {masks}}}"), &[]).unwrap();
    let scenario = &crate::spec::scenario::Scenario::built_in(&format!("real-ranges/{row}")).unwrap()[0];
    assert_eq!(target.lacks_block_size(scenario).map(|_| target.is_exempt_from(scenario)), is_exempt);
}

#[test]
fn a_misspelt_setting_is_refused() {
    let complaint = target("command: [x]\nvariables: {binary: a}", &[("binray", "b")]).unwrap_err().to_string();
    assert!(complaint.contains("--set binray") && complaint.contains("did you mean `binary`?"), "{complaint}");
}

#[test]
fn each_named_port_has_its_own_number() {
    let file = "command: [x, '{{ port }}', '{{ ports.a }}', '{{ ports.b }}']\nports: [a]\ncompanions: [{name: c, command: [y], ports: [b]}]";
    let launch = target(file, &[]).unwrap().launch(&Setting { port: 7, ports: &[8, 9], ..Setting::sample(&[]) });
    assert_eq!(launch.unwrap().command, ["x", "7", "8", "9"]);
}

#[test]
fn a_copy_of_a_built_in_target_is_valid_and_short() {
    for name in built_in_names().filter(|name| !["reference", "kube-controller-manager-multicidr"].contains(name)) {
        let variables = Target::describe_built_in(name).unwrap().variables;
        let settings = Vec::from_iter(variables.into_keys().map(|key| (key, "my dir/a, {b}: #c".to_owned())));
        let text = Target::copy_of_built_in(name, &settings).unwrap();
        let (source, mut problems) = (Source::new(name, &text), Default::default());
        let copy = read_document(&source.documents().unwrap()[0], &source, Some(Path::new(".")), None, &mut problems);
        problems.check(&source).unwrap();
        let copy = copy.unwrap();
        assert_eq!((copy.name(), Vec::from_iter(copy.variables.clone())), (&*format!("my-{name}"), settings));
        assert!(text.lines().count() < if name == "calico" { 90 } else { 40 }, "{name}");
    }
}
