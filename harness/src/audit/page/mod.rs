//! A page with the findings, and a map of the address space.

mod grid;
mod overview;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::finding::Finding;
use super::text::MAX_PER_KIND;
use super::usage::Usage;
use super::{Audit, Plan};
use crate::host::files::{write_atomically, write_text};
use crate::model::cidr::Cidr;
use crate::model::error::{Context, Error, Result};
use crate::report::template;

const FILES: [&str; 2] = ["audit.html", "audit.json"];

/// Removes an earlier result, which would otherwise pass for that of an audit that failed.
pub(crate) fn remove_page(folder: &Path, inputs: &[PathBuf]) -> Result<()> {
    for path in FILES.map(|name| folder.join(name)) {
        let Ok(real) = path.canonicalize() else { continue };
        if inputs.iter().any(|input| input.canonicalize().is_ok_and(|it| it == real)) {
            let message = format!("{}: the result would replace this input", path.display());
            return Err(Error::usage(message).help("give --out another folder"));
        }
        fs::remove_file(&path).cannot(format_args!("remove the earlier result {}", path.display()))?;
    }
    Ok(())
}

/// Writes `audit.html` and `audit.json`.
pub(crate) fn write_page(folder: &Path, plan: &Plan<'_>, audit: &Audit) -> Result<()> {
    let (grids, more_grids) = grid::all(plan, audit);
    let context = json!({
        "summary": audit.summary(),
        "scope": audit.scope(),
        "tone": match (audit.violations.len() + audit.risks().len(), audit.warnings.len()) {
            (0, 0) if !audit.inconclusive && audit.unexplained() == 0 => "passed",
            (0, _) => "inconclusive",
            _ => "failed",
        },
        "findings": ([groups(&audit.violations), groups(&audit.warnings)].concat()),
        "symptoms": audit.symptoms,
        "overview": overview::of(plan, audit),
        "grids": grids,
        "moreGrids": more_grids,
        "pools": rows(&audit.pools),
        "notChecked": audit.not_checked,
        "proposal": audit.proposal.as_ref().map(|it| json!({"pools": rows(&it.pools), "risks": groups(&it.risks), "steps": it.steps})),
    });
    let page = template("audit.html", &context)?;
    let [html, json] = FILES.map(|name| folder.join(name));
    write_text(&html, &page)?;
    write_atomically(&json, |file| Ok(serde_json::to_writer_pretty(file, audit)?))
}

/// Groups findings that have the same fix.
fn groups(findings: &[Finding]) -> Vec<Value> {
    let group = |group: &[Finding]| {
        let messages: Vec<_> = group.iter().take(MAX_PER_KIND).map(|it| &it.message).collect();
        let (first, more) = (&group[0], group.len() - messages.len());
        json!({"kind": first.kind, "isViolation": first.is_violation, "messages": messages, "more": more, "cure": first.cure})
    };
    findings.chunk_by(Finding::has_same_cure).map(group).collect()
}

/// IPv6 counts are too large for a template's numbers.
fn rows(pools: &[Usage]) -> Vec<Value> {
    let row = |it: &Usage| {
        let (used, free) = (it.used.to_string(), it.free.to_string());
        json!({"name": it.name, "closed": it.closed, "range": it.range, "mask": it.mask, "used": used, "free": free, "full": it.fullness()})
    };
    pools.iter().map(row).collect()
}

/// The smallest range around ranges of one family.
fn around_all(ranges: impl IntoIterator<Item = Cidr>) -> Option<Cidr> {
    ranges.into_iter().reduce(|all, one| {
        let differing = (128 - (all.first() ^ one.first()).leading_zeros()) as u8;
        Cidr::around(all.family(), all.first(), all.prefix().min(one.prefix()).min(all.family().bits() - differing))
    })
}

/// Groups nearby ranges, and returns the smallest range around each group.
fn group_nearby(ranges: impl Iterator<Item = Cidr>) -> Vec<Cidr> {
    let mut ranges: Vec<_> = ranges.collect();
    ranges.sort_unstable();
    let region = |it: &Cidr| Cidr::around(it.family(), it.first(), it.family().bits() / 4);
    ranges.chunk_by(|a, b| region(a) == region(b)).filter_map(|group| around_all(group.iter().copied())).collect()
}
