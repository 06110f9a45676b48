//! Joins the parts of a run that was spread with `--shard`.

use std::collections::{BTreeMap, BTreeSet};

use super::{Outcome, Report, Shard, Stored};
use crate::checker::Verdict;
use crate::host::process::quoted;
use crate::model::error::{Error, Result};

/// Why a shard skips a scenario that another is to run.
pub(crate) const IN_ANOTHER_SHARD: &str = "in another shard";
/// Why `--fail-fast` skips one.
pub(crate) const AFTER_A_FAILURE: &str = "not run after a failure";

/// The report that one run would have given.
pub(crate) fn join(parts: &[Stored]) -> Result<Report> {
    let parts = in_order(parts)?;
    parts.iter().try_for_each(|part| check_alike(parts[0], part))?;
    let with_cluster: Vec<_> = parts.iter().filter_map(|part| Some((part, part.report.cluster.as_ref()?))).collect();
    if let Some(pair) = with_cluster.windows(2).find(|pair| pair[0].1 != pair[1].1) {
        return Err(mismatch(pair[0].0, pair[1].0, "the versions of Kubernetes and etcd"));
    }

    let first = &parts[0].report;
    let of_each = Vec::from_iter(parts.iter().map(|part| part.report.stories_with_findings()));
    let outcomes = (0..of_each[0].len()).map(|index| outcome_at(&of_each, index)).collect::<Result<_>>()?;
    let reports = || parts.iter().map(|part| &part.report);
    let mut whole = Report {
        cluster: reports().find_map(|report| report.cluster.clone()),
        command: without(&first.command, &["--shard", "--out"]).join(" "),
        shard: None,
        started: reports().map(|report| report.started).min().unwrap_or(first.started),
        seconds: (reports().map(|report| report.seconds).sum::<f64>() * 1000.0).round() / 1000.0,
        interrupted: reports().any(|report| report.interrupted),
        error: reports().find_map(|report| report.error.clone()),
        ..first.clone()
    };
    whole.conclude(outcomes);
    Ok(whole)
}

/// Each of the shards from 1 to N, and so at least one.
fn in_order(parts: &[Stored]) -> Result<Vec<&Stored>> {
    let (mut by_index, mut count) = (BTreeMap::<usize, &Stored>::new(), None);
    for part in parts {
        let Some(Shard { index, of }) = part.report.shard.filter(|it| (1..=it.of).contains(&it.index)) else {
            return Err(Error::usage(format!("{} is not a shard, but other inputs are", part.folder.display()))
                .help("merge the shards of each run first, and then set the whole runs side by side"));
        };
        let &mut (first, expected) = count.get_or_insert((part, of));
        if of != expected {
            return Err(mismatch(first, part, "the number of shards"));
        }
        if let Some(duplicate) = by_index.insert(index, part) {
            let (duplicate, part) = (duplicate.folder.display(), part.folder.display());
            return Err(Error::usage(format!("shard {index}/{of} is given twice: {duplicate} and {part}"))
                .help("give each shard of one run once"));
        }
    }
    let of = count.map_or(1, |(_, of)| of);
    let missing: Vec<_> =
        (1..=of).filter(|it| !by_index.contains_key(it)).take(20).map(|it| format!("{it}/{of}")).collect();
    if !missing.is_empty() {
        return Err(Error::usage(format!("missing shards: {}", missing.join(", ")))
            .help("run them, and give the folders of all shards"));
    }
    Ok(by_index.into_values().collect())
}

fn check_alike(first: &Stored, other: &Stored) -> Result<()> {
    let (a, b) = (&first.report, &other.report);
    // Profile results are worked out against the built-in suite.
    if b.ipamcheck != env!("CARGO_PKG_VERSION") {
        let (folder, version) = (other.folder.display(), &b.ipamcheck);
        return Err(Error::usage(format!("{folder} was written by ipamcheck {version}"))
            .help("merge shards with the version that ran them"));
    }
    let scenarios =
        |report: &Report| report.stories_with_findings().into_iter().map(|it| (it.name, it.digest)).collect();
    let (ours, theirs): (Vec<_>, Vec<_>) = (scenarios(a), scenarios(b));
    // A report without `settings` has only its command to compare.
    let options =
        |report: &Report| BTreeSet::from_iter(without(&report.command, &["--shard", "--out", "--jobs", "-j"]));
    let differences = [
        (a.target != b.target, "the target"),
        (a.backend != b.backend, "the back end"),
        (a.strict != b.strict, "--strict"),
        (a.upgrade != b.upgrade, "the other build"),
        (a.fail_on_mended != b.fail_on_mended, "--fail-on-mended"),
        (ours != theirs, "their scenarios"),
        (a.settings.is_none() && options(a) != options(b), "their commands"),
    ];
    let (ours, theirs) = (a.settings.clone().unwrap_or_default(), b.settings.clone().unwrap_or_default());
    let settings = ours.keys().chain(theirs.keys()).map(|flag| (ours.get(flag) != theirs.get(flag), flag.as_str()));
    let difference = differences.into_iter().chain(settings).find(|(differs, _)| *differs);
    difference.map_or(Ok(()), |(_, what)| Err(mismatch(first, other, what)))
}

/// A scenario's outcome, from the one shard that was to run it.
fn outcome_at(parts: &[Vec<Outcome>], index: usize) -> Result<Outcome> {
    let outcomes = parts.iter().map(|part| &part[index]);
    let owned: Vec<_> = outcomes.filter(|outcome| outcome.reason.as_deref() != Some(IN_ANOTHER_SHARD)).collect();
    let is_left_out = |outcome: &&Outcome| outcome.verdict == Verdict::Skipped;
    let left_out = owned.iter().copied().filter(is_left_out).count();
    match owned.as_slice() {
        [only] if left_out == 0 || only.reason.as_deref() == Some(AFTER_A_FAILURE) => Ok((*only).clone()),
        [first, ..] if left_out == parts.len() => Ok((*first).clone()),
        _ => {
            let name = &parts[0][index].name;
            Err(Error::usage(format!("the shards do not match: they disagree on which of them runs {name}"))
                .help("run every shard with the same --profile and --scenario"))
        }
    }
}

fn mismatch(one: &Stored, other: &Stored, what: &str) -> Error {
    let (one, other) = (one.folder.display(), other.folder.display());
    Error::usage(format!("the shards do not match: {one} and {other} differ in {what}"))
        .help("run every shard with the same command, apart from --shard and --out")
}

/// The quoted words of a command, without some flags and their values.
fn without(command: &str, flags: &[&str]) -> Vec<String> {
    let words = shlex::split(command).unwrap_or_default();
    let is_flag = |word: &String| word.split('=').next().is_some_and(|name| flags.contains(&name));
    let is_value = |index: usize| index > 0 && flags.contains(&words[index - 1].as_str());
    words
        .iter()
        .enumerate()
        .filter(|(index, word)| !is_flag(word) && !is_value(*index))
        .map(|it| quoted(it.1))
        .collect()
}
