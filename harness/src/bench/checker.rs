//! How long the checker takes over a large history, beside the time to parse it.

use std::fmt;
use std::time::Instant;

use serde::Serialize;

use super::workload::plain_pool;
use crate::checker::{Verdict, judge};
use crate::model::cidr::{Cidr, Family};
use crate::model::error::{Context, Error, Result};
use crate::model::history::{Event, Header, History, NodeState, Record, Verb};
use crate::model::selector::Labels;
use crate::spec::yaml::API_VERSION;

/// How many nodes exist at once. Each further one replaces the oldest.
const LIVE_NODES: usize = 50_000;
const BLOCKS: usize = 1 << 16;
/// The fastest round counts, since noise only adds time.
const ROUNDS: usize = 3;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CheckerSpeed {
    api_version: &'static str,
    kind: &'static str,
    events: usize,
    parse_seconds: f64,
    judge_seconds: f64,
}

impl CheckerSpeed {
    /// Takes at least this many events.
    pub fn measure(events: usize) -> Result<Self> {
        let folder = tempfile::tempdir().cannot("make a folder for the history")?;
        let path = folder.path().join("history.jsonl");
        churn(events).write(&path)?;
        let (mut events, mut parse_seconds, mut judge_seconds) = (0, f64::MAX, f64::MAX);
        for _ in 0..ROUNDS {
            let began = Instant::now();
            let history = History::read(&path)?;
            let parsed = Instant::now();
            let judgement = judge(&history);
            judge_seconds = judge_seconds.min(parsed.elapsed().as_secs_f64());
            parse_seconds = parse_seconds.min((parsed - began).as_secs_f64());
            events = history.records.len();
            if judgement.verdict != Verdict::Passed {
                return Err(Error::environment(format!("the checker did not pass a valid history: {judgement:?}")));
            }
        }
        Ok(Self { api_version: API_VERSION, kind: "CheckerBenchmark", events, parse_seconds, judge_seconds })
    }
}

impl fmt::Display for CheckerSpeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { events, parse_seconds: parse, judge_seconds: judge, .. } = self;
        write!(f, "{events} events: parsed in {parse:.2} s, judged in {judge:.2} s ({:.2}x)", judge / parse)
    }
}

/// A valid history of rolling node replacement.
fn churn(least_events: usize) -> History {
    let pool = plain_pool("all".into(), Cidr::around(Family::Ipv4, 10 << 24, 8), 8);
    let mut events = vec![Event::PoolAdded(pool), Event::Settled];
    for number in 0.. {
        if events.len() >= least_events {
            break;
        }
        if let Some(NodeState { uid, name, .. }) = usize::checked_sub(number, LIVE_NODES).map(node) {
            events.extend([Event::DeletingNode { name: name.clone() }, Event::NodeGone { uid, name }]);
        }
        events.extend(arrival(number));
    }
    events.push(Event::End);
    let records = (0..).zip(events).map(|(micros, event)| Record { micros, event }).collect();
    History { header: Header { writes_visible: true, ..Header::default() }, records }
}

fn arrival(number: usize) -> [Event; 5] {
    let (node, id) = (node(number), number as u64);
    let (name, labels) = (node.name.clone(), node.labels.clone());
    // An odd stride visits every block, in a cache-unfriendly order.
    let block = Cidr::around(Family::Ipv4, (10 << 24) + ((number * 40_503 % BLOCKS) << 8) as u128, 24);
    [
        Event::CreatingNode { name: name.clone(), labels, finalizers: Vec::new(), blocks: Vec::new() },
        Event::Node(node.clone()),
        Event::Request { id, replica: 0, verb: Verb::Patch, resource: "nodes".into(), name: Some(name) },
        Event::Response { id, status: Some(200) },
        Event::Node(NodeState { blocks: vec![block.to_string()], ..node }),
    ]
}

fn node(number: usize) -> NodeState {
    NodeState {
        uid: format!("00000000-0000-4000-8000-{number:012x}"),
        name: format!("node-{number}"),
        labels: Labels::from([("zone".into(), (number % 3).to_string())]),
        ..NodeState::default()
    }
}
