//! Real replicas against a model of a cluster in which everything goes wrong. Each seed is one history.
//!
//! Only the replicas' requests and the stored objects are checked: blocks must never overlap, and after the disruptions
//! end, every node that fits must be served.

mod caches;
mod checker;
mod disruptions;
mod network;
mod old_release;
mod restore;
mod store;
mod world;

use std::time::Duration;

use rstest::rstest;

use self::network::NetworkFaults;
use self::world::{Event, World};
use crate::guard::{DISABLED, Guard};

fn failure(seed: u64) -> Option<String> {
    World::new(seed).run().err().map(|why| format!("seed {seed}: {why}"))
}

/// `SIMULATION_SEEDS=FROM..TO` selects other seeds. With one seed, `--nocapture` prints a trace.
#[test]
fn no_history_has_an_overlap_a_leak_or_a_stall() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or_else(|_| "0..1000".into());
    let (from, to) = seeds.split_once("..").expect("SIMULATION_SEEDS is written like 0..1000000");
    let (from, to): (u64, u64) = (from.parse().unwrap(), to.parse().unwrap());
    assert!(from < to, "no seed is selected");
    let mut world = World::new(from);
    world.is_tracing = to == from + 1;
    assert_eq!(world.run(), Ok(()), "seed {from}");
    let failures = Vec::from_iter((from + 1..to).filter_map(failure).take(10));
    assert!(failures.is_empty(), "{failures:#?}");
}

/// The search begins at a seed that is known to fail, and `--nocapture` prints the one that does now.
#[rstest]
#[case(Guard::RecordBeforeWriting, 5784, "overlaps")]
#[case(Guard::InheritIntents, 2274, "overlaps")]
#[case(Guard::FenceWithoutRecord, 10, "overlaps")]
#[case(Guard::DistrustRestoredRecord, 36126, "overlaps")]
#[case(Guard::ListAfterClaim, 6475, "overlaps")]
#[case(Guard::WaitAfterMissingLease, 2481, "overlaps")]
#[case(Guard::RenewDeadline, 43387, "overlaps")]
#[case(Guard::KeepUnansweredBlocks, 1475, "overlaps")]
#[case(Guard::RecheckBeforeSending, 471, "is taken")]
#[case(Guard::ProveViews, 131, "is taken")]
#[case(Guard::SampleViews, 455, "waits")]
#[case(Guard::KeepMissingKind, 1246, "is taken")]
#[case(Guard::ConfirmListRevision, 30357, "overlaps")]
#[case(Guard::CompareCachedLease, 16508, "overlaps")]
fn a_history_fails_without(#[case] guard: Guard, #[case] first_seed: u64, #[case] symptom: &str) {
    DISABLED.set(Some(guard));
    let found = (first_seed..first_seed + 100_000)
        .find_map(|seed| Some((seed, failure(seed)?)).filter(|it| it.1.contains(symptom)));
    DISABLED.set(None);
    let (seed, why) = found.expect("no history needs this guard");
    println!("without {guard:?}, {why}");
    assert_eq!(failure(seed), None, "it fails with the guard too");
}

/// Two copies of kube-controller-manager make 48 a minute.
#[test]
fn two_idle_replicas_make_few_requests() {
    const MINUTES: u64 = 60;
    let mut world = World::empty(0);
    let election = &mut world.settings.election;
    [election.lease_duration, election.renew_deadline, election.retry_period] = [15, 10, 2].map(Duration::from_secs);
    (election.waits_for_holder, world.faults) = (true, NetworkFaults::NONE);
    for (minute, event) in [(0, Event::Start), (0, Event::Start), (MINUTES, Event::Inspect)] {
        world.schedule(world.now + Duration::from_mins(minute), event);
    }
    assert_eq!((world.run(), world.processes.len()), (Ok(()), 2));
    assert!((30..48).contains(&(world.requests as u64 / MINUTES)), "{} in {MINUTES} minutes", world.requests);
}
