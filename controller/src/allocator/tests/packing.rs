//! Which free block goes next.

use std::time::Instant;

use ipnet::IpNet;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rstest::rstest;

use crate::allocator::ledger::{COOLDOWN, Ledger};
use crate::allocator::pool::Range;

fn range(cidr: &str, block_len: u8) -> Range {
    Range { cidr: cidr.parse().unwrap(), block_len }
}

fn take(ledger: &mut Ledger, range: Range, widest_len: u8, now: Instant) -> IpNet {
    let block = ledger.next_free(range, widest_len, now).unwrap();
    ledger.take(block);
    block
}

fn free(ledger: &mut Ledger, block: IpNet, now: Instant) {
    ledger.release(block);
    ledger.start_cooldown(block, now);
}

/// 85 /24s fill a third of a /16, and at best leave 42 of its 64 /22s.
#[rstest]
fn churn_of_narrow_blocks_leaves_wide_ones_free(#[values(1, 2, 3)] seed: u64, #[values(1, 20)] at_once: usize) {
    let (mut ledger, mut random, now) = (Ledger::default(), SmallRng::seed_from_u64(seed), Instant::now());
    let narrow = range("10.0.0.0/16", 24);
    let mut held = Vec::from_iter((0..85).map(|_| take(&mut ledger, narrow, 22, now)));
    for _ in 0..200 {
        (0..at_once).for_each(|_| free(&mut ledger, held.swap_remove(random.random_range(0..held.len())), now));
        held.extend((0..at_once).map(|_| take(&mut ledger, narrow, 22, now)));
    }
    assert!(64 - ledger.count_taken(range("10.0.0.0/16", 22)) >= 41);
}

#[rstest]
fn a_freed_block_is_avoided_while_another_is_free(#[values(24, 23)] widest_len: u8) {
    let (mut ledger, now) = (Ledger::default(), Instant::now());
    let pool = range("10.0.0.0/22", 24);
    let [first, second] = [(); 2].map(|()| take(&mut ledger, pool, widest_len, now));
    free(&mut ledger, second, now);
    free(&mut ledger, first, now);
    let next = [(); 4].map(|()| take(&mut ledger, pool, widest_len, now).to_string());
    assert_eq!(next, ["10.0.2.0/24", "10.0.3.0/24", "10.0.1.0/24", "10.0.0.0/24"]);
}

#[test]
fn after_its_cooldown_a_block_is_reused_first() {
    let (mut ledger, now) = (Ledger::default(), Instant::now());
    let pool = range("10.0.0.0/16", 24);
    let [first, _] = [(); 2].map(|()| take(&mut ledger, pool, 24, now));
    free(&mut ledger, first, now);
    assert_eq!(take(&mut ledger, pool, 24, now + COOLDOWN), first);
}
