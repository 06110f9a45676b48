//! Tests of the core as a whole.

mod examples;
mod packing;
mod trie_model;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2593), failure_persistence: None, ..Config::default() }
}
