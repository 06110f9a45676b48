//! The catalogue, the suite and docs/requirements.md agree with each other.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use ipamcheck::Scenario;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn catalogue() -> Outcome<Value> {
    Ok(serde_yaml::from_str(include_str!("../../requirements.yaml"))?)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A scenario's name without its row.
fn file_name(scenario: &Scenario) -> &str {
    scenario.name().split('/').next().unwrap_or_default()
}

fn path_of(scenario: &Scenario) -> String {
    format!("scenarios/{}/{}.yaml", scenario.profile().unwrap_or_default(), file_name(scenario))
}

#[test]
fn scenarios_verify_every_requirement_and_no_unknown_one() -> Outcome {
    let catalogue = catalogue()?;
    let requirements = items(&catalogue["profiles"]).flat_map(|profile| items(&profile["requirements"]));
    let listed: BTreeSet<_> = requirements.filter_map(|requirement| requirement["id"].as_str()).collect();
    let verified: BTreeSet<_> = Scenario::suite().iter().flat_map(Scenario::verifies).map(String::as_str).collect();
    let differ = Vec::from_iter(listed.symmetric_difference(&verified));
    assert!(differ.is_empty(), "in the catalogue or in the suite, but not in both: {differ:?}");
    Ok(())
}

#[test]
fn a_scenario_is_filed_under_its_profile_and_name() {
    for scenario in Scenario::suite() {
        let path = path_of(scenario);
        assert!(Path::new(env!("CARGO_MANIFEST_DIR")).join(&path).exists(), "{} belongs in {path}", scenario.name());
    }
}

#[test]
fn the_docs_page_is_current() -> Outcome {
    let suite = Scenario::suite().iter();
    let mut files: Vec<_> =
        suite.map(|it| json!({"name": file_name(it), "path": path_of(it), "verifies": it.verifies()})).collect();
    files.dedup();
    let context = json!({"catalogue": catalogue()?, "files": files});
    let page = Environment::new().render_str(include_str!("../requirements.md.j2"), Serde(&context))? + "\n";

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/requirements.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page)?;
    }
    let cure = "UPDATE_DOCS=1 cargo test --workspace --test harness catalogue::";
    assert!(fs::read_to_string(&path)? == page, "docs/requirements.md is stale: run `{cure}`");
    Ok(())
}
