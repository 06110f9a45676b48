//! Imports point one way, as the table in docs/architecture.md says.

use std::fs;
use std::path::{Path, PathBuf};

const PURE: &[&str] = &["tokio", "kube::", "k8s_openapi", "std::fs", "std::process", "Instant", "SystemTime", "::now("];

/// Each layer may import those before it, and may not use its words.
const LAYERS: [(&str, &[&str]); 14] = [
    ("model", PURE),
    ("checker", PURE),
    ("spec", &["kube::", "std::process"]),
    ("host", &["kube::", "spec::scenario"]),
    ("cluster", &["spec::scenario"]),
    ("report", &["crate::cluster"]),
    ("runner", &["crate::report", "Judgement", "Event::Unmet", "Event::Doubt", "Verdict::Inconclusive"]),
    ("audit", &["crate::runner"]),
    ("sweep", &["crate::audit"]),
    ("suite", &["crate::audit"]),
    ("explore", &[]),
    ("bench", &["crate::explore"]),
    ("library", &["crate::explore", "crate::bench"]),
    ("cli", &[]),
];

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    if path.is_dir() { entries(&path).into_iter().flat_map(files_under).collect() } else { vec![path] }
}

/// The lines that break the rules of a layer. Unit tests, which come last in a file, may use anything.
fn offences<'a>(layer: &str, text: &'a str) -> Vec<&'a str> {
    let own = LAYERS.iter().position(|(name, _)| *name == layer).expect("it is a layer");
    let is_allowed =
        |path: &str| LAYERS[..=own].iter().any(|(name, _)| path.split([':', ';', ')']).next() == Some(name));
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default().lines();
    code.filter(|line| !line.trim_start().starts_with("//"))
        .filter(|line| {
            LAYERS[own].1.iter().any(|word| line.contains(word)) || !line.split("crate::").skip(1).all(is_allowed)
        })
        .collect()
}

#[test]
fn each_layer_keeps_to_those_before_it() {
    let mut found = Vec::new();
    for (layer, _) in LAYERS {
        let is_code = |file: &PathBuf| {
            file.extension().is_some_and(|it| it == "rs")
                && !file.iter().rev().take(2).any(|it| it == "tests.rs" || it == "tests")
        };
        for file in files_under(source().join(layer)).into_iter().filter(is_code) {
            let text = fs::read_to_string(&file).unwrap();
            found.extend(offences(layer, &text).into_iter().map(|line| format!("{}: {line}", file.display())));
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn the_steps_form_no_import_circle() {
    for folder in ["runner/steps", "spec/scenario/steps"] {
        let read = |file: PathBuf| {
            (file.file_stem().unwrap().to_string_lossy().into_owned(), fs::read_to_string(file).unwrap())
        };
        let mut left = Vec::from_iter(entries(&source().join(folder)).into_iter().map(read));
        // Take away a file that imports none of the rest, until there is none such.
        while let Some(leaf) =
            left.iter().position(|(_, text)| left.iter().all(|(it, _)| !text.contains(&format!("super::{it}::"))))
        {
            left.remove(leaf);
        }
        assert_eq!(Vec::from_iter(left.into_iter().map(|(name, _)| name)), [""; 0], "in {folder}");
    }
}

#[test]
fn no_module_lies_outside_the_layers() {
    let mut found: Vec<_> =
        entries(&source()).iter().filter_map(|it| Some(it.file_name()?.to_str()?.to_owned())).collect();
    found.retain(|name| LAYERS.iter().all(|(layer, _)| layer != name));
    found.sort();
    assert_eq!(found, ["lib.rs", "main.rs"]);
}

#[test]
fn a_wrong_import_is_noticed() {
    for wrong in
        ["use crate::runner::Stop;", "use crate::{spec, model};", "use tokio::time;", "let at = Instant::now();"]
    {
        assert_eq!(offences("checker", &format!("use crate::model::cidr;\n{wrong}")), [wrong]);
    }
}
