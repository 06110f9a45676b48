//! Picks the few records that explain a violation.

use std::collections::HashMap;

use super::Violation;
use crate::model::history::{Event, Record, ReplicaChange, StallCause};

const MOST_EVENTS: usize = 12;

pub(super) fn attach(violation: &mut Violation, records: &[Record]) {
    if let Some(Event::Logged { lines, .. }) = records.get(violation.record).map(|it| &it.event) {
        return violation.events.clone_from(lines);
    }
    let mut step = None;
    let mut shown: HashMap<&str, (&[String], bool)> = HashMap::new();
    // What happened to the violation's own nodes is never crowded out by the rest.
    let (mut own, mut context) = (Vec::new(), Vec::new());
    for (index, record) in records.iter().enumerate().take(violation.record + 1) {
        let involved = |uid: &String| violation.nodes.contains(uid);
        match &record.event {
            Event::Step { number, text } => step = Some((number, text)),
            Event::Node(node) => {
                let state = (node.blocks.as_slice(), node.terminating);
                let is_news = shown.insert(&node.uid, state).unwrap_or_default() != state;
                if involved(&node.uid) && (is_news || index == violation.record) {
                    own.push(index);
                } else if is_news {
                    context.push(index);
                }
            }
            Event::NodeGone { uid, .. } if involved(uid) => own.push(index),
            Event::Replica { change: ReplicaChange::Ready, .. } => {}
            Event::FaultHit { .. }
                if context.last().is_some_and(|&last| records[last].event.to_string() == record.event.to_string()) => {}
            Event::Exited { .. } if index != violation.record => {}
            Event::NodeGone { .. }
            | Event::PoolAdded(_)
            | Event::PoolRemoved { .. }
            | Event::ServiceRangeAdded { .. }
            | Event::ServiceRangeRemoved { .. }
            | Event::FaultInjected { .. }
            | Event::FaultHit { .. }
            | Event::FaultHealed { .. }
            | Event::Replica { .. }
            | Event::Exited { .. }
            | Event::DeletingLease { .. }
            | Event::RestoringEtcd
            | Event::NextBuild { .. }
            | Event::Stalled { cause: StallCause::Cluster | StallCause::Cpu, micros: 1_000_000.. }
            | Event::ApiServerRestarting => context.push(index),
            _ => {}
        }
    }
    let mut chosen: Vec<usize> = own.into_iter().rev().chain(context.into_iter().rev()).take(MOST_EVENTS).collect();
    chosen.sort_unstable();
    violation.events = chosen.into_iter().map(|index| records[index].to_string()).collect();
    violation.step = step.map(|(number, text)| format!("{number}: {text}"));
}
