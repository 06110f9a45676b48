//! Events, the target's requests and its log lines, in one order of time.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use crate::host::logs::{LogLine, begins_crash};
use crate::model::history::{Event, History, Verb};

/// The only watch that an API server finds invalid. Go's clients try one first.
const NO_STREAMING_LISTS: &str =
    "; harmless: streaming lists are off here, as with an etcd before 3.5.13, and clients then list";

#[derive(Serialize)]
pub(super) struct Entry {
    pub micros: u64,
    pub source: Source,
    /// Its class in the style sheet.
    pub class: &'static str,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Source {
    Event,
    Request,
    Log,
}

/// A request is one entry, with its answer and the faults that hit it.
pub(super) fn journal(history: &History, log: Vec<LogLine>) -> Vec<Entry> {
    let (mut answers, mut effects, mut faults) = (HashMap::new(), HashMap::new(), HashMap::<u64, Vec<String>>::new());
    let mut landed = HashSet::new();
    for record in &history.records {
        match &record.event {
            Event::Landed { id } => _ = landed.insert(*id),
            Event::Response { id, status } => _ = answers.insert(*id, (*status, record.micros)),
            Event::FaultInjected { name, effect, .. } => _ = effects.insert(name, effect.as_str()),
            Event::FaultHit { name, request: Some(id) } => {
                faults.entry(*id).or_default().push(format!("; fault {name}: {}", effects.get(name).unwrap_or(&"")));
            }
            _ => {}
        }
    }
    let of_records = history.records.iter().filter_map(|record| {
        let (source, class, text) = match &record.event {
            Event::Response { .. } | Event::Landed { .. } | Event::FaultHit { request: Some(_), .. } => return None,
            event if event.is_bookkeeping() => return None,
            Event::Request { id, verb, .. } => {
                let after = |micros: u64| micros.saturating_sub(record.micros) / 1000;
                let hits = faults.get(id).map(|hits| hits.concat());
                let (class, answer) = match answers.get(id) {
                    Some((Some(422), _)) if *verb == Verb::Watch && hits.is_none() => {
                        ("logged", format!("422{NO_STREAMING_LISTS}"))
                    }
                    Some(&(Some(status), at)) => {
                        (if status < 400 { "answered" } else { "refused" }, format!("{status} after {} ms", after(at)))
                    }
                    Some(&(None, at)) => ("refused", format!("reset after {} ms", after(at))),
                    None => ("logged", "still open when the scenario ended".into()),
                };
                let answer = if landed.contains(id) { format!("landed, and {answer}") } else { answer };
                let class = if hits.is_some() { "hit" } else { class };
                (Source::Request, class, format!("{} → {answer}{}", record.event, hits.unwrap_or_default()))
            }
            Event::Step { .. } => (Source::Event, "heading", record.event.to_string()),
            event => (Source::Event, "event", event.to_string()),
        };
        Some(Entry { micros: record.micros, source, class, text })
    });
    let has_several = log.iter().any(|line| line.log != log[0].log);
    let of_log = log.iter().map(|line| {
        let text = console::truncate_str(&line.text, 400, "…");
        let text = if has_several { format!("{}: {text}", line.log) } else { text.into() };
        Entry {
            micros: line.micros,
            source: Source::Log,
            class: if begins_crash(&line.text) { "crash" } else { "logged" },
            text,
        }
    });
    let mut entries: Vec<_> = of_records.chain(of_log).collect();
    entries.sort_by_key(|entry| entry.micros);
    entries
}

/// The last `most` entries of each source up to `end`, so that a noisy source cannot hide the others. Includes the
/// start of a crash trace.
pub(super) fn leading_to(entries: &[Entry], end: u64, most: usize) -> Vec<&Entry> {
    const OF_A_CRASH: usize = 20;
    let until = entries.partition_point(|entry| entry.micros <= end);
    let of = |source| (0..until).filter(move |&index| entries[index].source == source);
    let crash = entries.iter().position(|entry| entry.class == "crash").unwrap_or(entries.len());
    let trace = (crash..entries.len()).filter(|&index| entries[index].source == Source::Log).take(OF_A_CRASH);
    let last = [Source::Event, Source::Request, Source::Log].into_iter().flat_map(|source| of(source).rev().take(most));
    let chosen: std::collections::BTreeSet<_> = last.chain(trace).collect();
    chosen.into_iter().map(|index| &entries[index]).collect()
}
