//! Real replicas against a model of a cluster in which everything goes wrong. Each seed is one history.
//!
//! The replicas are judged only by what reaches the store: no block may ever overlap, and once the trouble is over
//! every node that fits must be served.

mod network;
mod store;
mod story;
mod world;

use self::world::{Blindfold, World};

fn failure(seed: u64, blindfold: Option<Blindfold>) -> Option<String> {
    World::new(seed, blindfold).run().err().map(|why| format!("seed {seed}: {why}"))
}

/// `SIMULATION_SEEDS=FROM..TO` runs others, and `--nocapture` with one seed tells its history.
#[test]
fn no_history_has_an_overlap_a_leak_or_a_stall() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or_else(|_| "0..1000".into());
    let (from, to) = seeds.split_once("..").expect("SIMULATION_SEEDS is written like 0..1000000");
    let (from, to): (u64, u64) = (from.parse().unwrap(), to.parse().unwrap());
    assert!(from < to, "no seed is selected");
    let mut world = World::new(from, None);
    world.is_telling = to == from + 1;
    assert_eq!(world.run(), Ok(()), "seed {from}");
    let failures = Vec::from_iter((from + 1..to).filter_map(|seed| failure(seed, None)).take(10));
    assert!(failures.is_empty(), "{failures:#?}");
}

/// A restore during a pause or a write, and censuses that fall into a relist, are too rare for the quick sample.
#[rstest::rstest]
fn rare_histories_stay_sound(#[values(3395, 68355, 74527, 118_147, 639_839)] seed: u64) {
    assert_eq!(failure(seed, None), None);
}

#[rstest::rstest]
fn an_overlap_is_found_when_replicas_cannot_see(
    #[values(Blindfold::DeletedLease, Blindfold::Restore)] blindfold: Blindfold,
) {
    let overlap = |seed| failure(seed, Some(blindfold)).is_some_and(|why| why.contains("overlaps"));
    assert!((0..2000).any(overlap));
}
