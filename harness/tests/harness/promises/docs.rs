//! The examples in README.md and docs/.

use std::fs;
use std::path::Path;

use rstest::rstest;
use serde_json::{Value, json};

use crate::common::workplace::{Workplace, place};

/// What a part of a file in docs/scenarios.md is laid over.
const SCENARIO: &str = "{apiVersion: ipamcheck/v1, kind: Scenario, name: example,
    pools: [{name: main, ipv4: 10.60.0.0/22, hostBits: 8}], steps: [addNodes: [a]]}";
/// The same for docs/targets.md.
const TARGET: &str = "{apiVersion: ipamcheck/v1, kind: Target, name: example, profiles: [core],
    variables: {version: v1}, command: [acme-ipam]}";

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).expect(path)
}

fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap_or_else(|error| panic!("{error} in:\n{text}"))
}

/// The fenced blocks of a page that are in this language.
fn examples(page: &str, language: &str) -> Vec<String> {
    let text = read(page);
    let blocks = text.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).map(Into::into).collect()
}

fn all_examples(language: &str) -> Vec<String> {
    let docs = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap().flatten();
    let docs = docs.map(|entry| format!("docs/{}", entry.file_name().display())).filter(|it| it.ends_with(".md"));
    docs.chain(["README.md".into()]).flat_map(|page| examples(&page, language)).collect()
}

#[track_caller]
fn at_least<T>(count: usize, examples: impl IntoIterator<Item = T>) -> Vec<T> {
    let examples = Vec::from_iter(examples);
    assert!(examples.len() >= count, "only {} examples were found", examples.len());
    examples
}

#[track_caller]
fn assert_valid(place: &Workplace, file: &str) {
    println!("{file}");
    place.write("example.yaml", file);
    place.run("validate example.yaml", 0);
}

#[rstest]
fn whole_files_are_valid(place: Workplace) {
    fs::create_dir_all(place.path("charts/acme")).unwrap();
    for file in at_least(4, all_examples("yaml").iter().filter(|it| it.contains("apiVersion: ipamcheck/"))) {
        assert_valid(&place, file);
    }
}

#[rstest]
#[case("docs/scenarios.md", SCENARIO)]
#[case("docs/targets.md", TARGET)]
fn parts_of_files_are_valid(place: Workplace, #[case] page: &str, #[case] rest: &str) {
    for part in at_least(2, examples(page, "yaml").iter().filter(|it| !it.contains("apiVersion: ipamcheck/"))) {
        let mut file = yaml(rest);
        match yaml(part) {
            Value::Object(fields) => file.as_object_mut().unwrap().extend(fields),
            steps => file["steps"] = steps,
        }
        assert_valid(&place, &file.to_string());
    }
}

#[rstest]
fn the_scenario_and_the_pool_work_on_the_controller(place: Workplace) {
    place.write("first.yaml", &examples("docs/scenarios.md", "yaml")[0]);
    let mut scenario = yaml(SCENARIO);
    scenario["steps"] = json!([{"apply": {"object": yaml(&examples("docs/controller-pools.md", "yaml")[0])}}]);
    place.write("pool.yaml", &scenario.to_string());
    place.run("run first.yaml pool.yaml --jobs 1", 0).says(&["2 passed"]);
}

#[rstest]
fn the_history_replays(place: Workplace) {
    for history in at_least(1, all_examples("json").iter().filter(|it| it.contains(r#""kind":"History""#))) {
        place.write("history.jsonl", history);
        place.run("replay history.jsonl", 0).says(&["passed"]);
    }
}

/// `--help` comes last, so it is reached only if all before it is understood.
#[rstest]
fn commands_are_understood(place: Workplace) {
    let scripts = [all_examples("sh"), all_examples("console")].concat().concat().replace("\\\n", " ");
    let commands = scripts.lines().filter_map(|line| line.trim_start_matches("$ ").strip_prefix("ipamcheck "));
    for command in at_least(20, commands) {
        let words = shlex::split(command).expect(command);
        let arguments = words[1..].iter().take_while(|word| !word.starts_with(['|', '>', '<', '&', ';']));
        let output = place.command(&words[0]).args(arguments).arg("--help").output().unwrap();
        assert!(output.status.success(), "ipamcheck {command}\n{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn workflows_give_the_action_only_inputs_that_it_has() {
    let inputs = &yaml(&read(".github/actions/conformance/action.yml"))["inputs"];
    let workflows = examples("docs/ci.md", "yaml").into_iter().map(|it| yaml(&it));
    let steps = workflows.flat_map(|it| it.get("steps").unwrap_or(&it).as_array().cloned().unwrap_or_default());
    for step in at_least(2, steps.filter(|it| it["uses"].as_str().is_some_and(|it| it.contains("/conformance@")))) {
        for input in step["with"].as_object().unwrap().keys() {
            assert!(inputs.get(input).is_some(), "the action has no input `{input}`");
        }
    }
}

/// `cargo test` builds harness/examples. They differ from the guide only in their target and their own scenarios.
#[test]
fn the_rust_of_the_vendor_guide_is_that_of_the_examples() {
    let code = |text: &str| -> String {
        text.lines().filter(|line| !line.trim().starts_with("//")).flat_map(str::split_whitespace).collect()
    };
    let built = code(&(read("harness/examples/whole_suite.rs") + &read("harness/examples/own_tests.rs")));
    let guide = examples("docs/vendors.md", "rust").join("\n");
    for item in at_least(5, guide.split("\n\n")) {
        let adapted = code(item)
            .replace(r#""target.yaml").set("binary",env!("CARGO_BIN_EXE_acme-ipam"))"#, r#""kube-controller-manager")"#)
            .replace("scenarios/*.yaml", "scenarios/core/deleted-node.yaml");
        assert!(built.contains(&adapted), "harness/examples lacks:\n{item}");
    }
}
