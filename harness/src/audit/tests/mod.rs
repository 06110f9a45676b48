//! Audits of saved objects.

mod bundles;
mod clusters;
mod configs;
mod designs;
mod faults;
mod files;
mod healthy;
mod plugins;
mod proposals;
mod symptoms;

use serde_json::{Value, json};

use super::finding::FindingKind;
use super::*;

fn layout(ranges: &str, mask: Option<u8>) -> Layout {
    Layout { ranges: cidrs(ranges), mask, ..Layout::default() }
}

fn cidrs(list: &str) -> Vec<Cidr> {
    list.split_terminator(',').map(|it| it.parse().unwrap()).collect()
}

/// `files` are names and contents, in one folder. `path` is the file or folder to audit.
fn audit_files(files: &[(&str, &[u8])], path: &str, settings: &Settings) -> Result<Audit> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let file = folder.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, bytes).unwrap();
    }
    let inventory = read_files(&[folder.path().join(path)], &settings.reader)?;
    Audit::of(&Plan::of(&inventory, settings)?, settings).inspect(assert_cures_are_safe)
}

/// Every audit of every test is held to this.
fn assert_cures_are_safe(audit: &Audit) {
    for finding in audit.findings().chain(audit.risks()) {
        let mut words = finding.cure.split(|it: char| !it.is_alphabetic());
        let destroys = words
            .any(|it| ["delete", "drain", "remove", "recreate", "release", "clear"].contains(&&*it.to_lowercase()));
        assert!(!destroys || (finding.cure.starts_with("first confirm with `") && !finding.is_guess), "{finding:#?}");
    }
}

fn plain() -> Settings {
    Settings::new(Layout::default(), Layout::default(), None).unwrap()
}

fn audit_with(items: &[Value], settings: &Settings) -> Audit {
    let list = json!({"apiVersion": "v1", "items": items, "kind": "List"}).to_string();
    audit_files(&[("nodes", list.as_bytes())], "nodes", settings).unwrap()
}

/// With this `--cluster-cidr`, unless it is empty.
fn audit(items: &[Value], ranges: &str) -> Audit {
    audit_with(items, &Settings::new(layout(ranges, None), Layout::default(), None).unwrap())
}

/// Each line of the text that is a finding has its part, and there is no other.
#[track_caller]
fn assert_finds(audit: &Audit, parts: &[&str]) {
    let text = console::strip_ansi_codes(&audit.to_string()).into_owned();
    let lines: Vec<_> = text.lines().filter(|it| it.starts_with("violation:") || it.starts_with("warning:")).collect();
    let fit = lines.len() == parts.len() && lines.iter().zip(parts).all(|(line, part)| line.contains(part));
    assert!(fit, "expected {parts:#?} in:\n{text}");
}

#[track_caller]
fn assert_says(audit: &Audit, part: &str) {
    assert!(audit.to_string().contains(part), "no {part:?} in:\n{audit}");
}
