//! Every mutant is caught for the right requirement, and every MUST has a mutant.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use rstest::rstest;
use serde_yaml::Value;

use self::Sign::*;
use crate::{ALLOCATOR, assert_fails_for, in_parallel, scenario, target};

/// For mutants that stall, since each costs its whole patience. On a busy machine it may run out at an earlier step,
/// which leaves the verdict the same, but proves nothing.
const SHORT_PATIENCE: Duration = Duration::from_secs(3);
const FULL_PATIENCE: Duration = Duration::from_secs(60);

/// How a fault shows.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// An invariant breaks.
    Breaks(&'static str),
    /// A step sees something that should not be.
    Wrong,
    /// A step waits in vain.
    Stalls,
    /// It exits as it starts. That is a refusal just before the harness has seen it ready, and a crash just after.
    DiesAtStart,
}

const OVERLAP: Sign = Breaks("INV-01");
const UNLAWFUL_BLOCK: Sign = Breaks("INV-02");
const IN_SERVICE_RANGE: Sign = Breaks("INV-03");
const EXIT: Sign = Breaks("INV-04");
const DAMAGE: Sign = Breaks("INV-05");

struct Mutant {
    name: &'static str,
    requirement: &'static str,
    scenario: &'static str,
    sign: Sign,
}

impl Mutant {
    fn fault(&self) -> String {
        self.name.replace('_', "-")
    }

    fn assert_caught(&self, patience: Duration) -> ipamcheck::Result<()> {
        let (scenario, fault) = (scenario(self.scenario), self.fault());
        let is_about_it =
            self.sign == Breaks(self.requirement) || scenario.verifies().contains(&self.requirement.into());
        assert!(is_about_it, "{} does not verify {}", self.scenario, self.requirement);

        let outcome = target("mutant", &fault).set("fault", &fault).patience(patience).build()?.run(scenario)?;
        match self.sign {
            Breaks(invariant) => assert_fails_for(&[invariant], &outcome),
            Wrong | Stalls => assert_fails_for(&[self.requirement], &outcome),
            DiesAtStart => assert_fails_for(&[self.requirement, "INV-04"], &outcome),
        }
        Ok(())
    }
}

/// Makes both the table, and a test of each of its rows.
macro_rules! mutants {
    ($($name:ident: $requirement:literal, $scenario:literal, $sign:ident;)*) => {
        const MUTANTS: &[Mutant] =
            &[$(Mutant { name: stringify!($name), requirement: $requirement, scenario: $scenario, sign: $sign }),*];

        #[rstest]
        $(#[case::$name(stringify!($name))])*
        fn mutant(#[case] name: &str) -> ipamcheck::Result<()> {
            let mutant = MUTANTS.iter().find(|mutant| mutant.name == name).unwrap();
            mutant.assert_caught(if mutant.sign == Stalls { SHORT_PATIENCE } else { FULL_PATIENCE })
        }
    };
}

mutants! {
    overlaps_for_a_moment:         "INV-01",    "waiting-node/ipv4",                     OVERLAP;
    misaligns_blocks:              "INV-02",    "new-node/ipv4",                         UNLAWFUL_BLOCK;
    halves_blocks:                 "INV-02",    "new-node/ipv6",                         UNLAWFUL_BLOCK;
    crashes_when_full:             "INV-04",    "whole-pool/ipv4",                       EXIT;
    deletes_waiting_nodes:         "INV-05",    "waiting-node/ipv4",                     DAMAGE;
    wipes_labels:                  "INV-05",    "pools-by-zone",                         DAMAGE;
    wipes_finalizers:              "INV-05",    "terminating-node/ipv4",                 DAMAGE;

    waits_for_an_update:           "CORE-01",   "new-node/ipv4",                         Stalls;
    skips_listed_nodes:            "CORE-02",   "nodes-before-target/ipv4",              Stalls;
    skips_first_block:             "CORE-03",   "whole-pool/ipv4",                       Stalls;
    skips_last_block:              "CORE-03",   "whole-pool/ipv6",                       Stalls;
    runs_past_the_end:             "CORE-03",   "whole-pool/ipv4",                       UNLAWFUL_BLOCK;
    forgets_waiting_nodes:         "CORE-04",   "waiting-node/ipv4",                     Stalls;
    never_frees:                   "CORE-05",   "deleted-node/ipv4",                     Stalls;
    frees_terminating_nodes:       "CORE-06",   "terminating-node/ipv4",                 OVERLAP;
    ignores_foreign_blocks:        "CORE-07",   "preset-while-running/ipv4",             OVERLAP;
    starts_empty:                  "CORE-08",   "killed-target/ipv4",                    OVERLAP;
    serves_while_listing:          "CORE-08",   "waiting-nodes-list-first/ipv4",         OVERLAP;
    trusts_its_checkpoint:         "CORE-09",   "changes-while-down/ipv4",               Stalls;
    remembers_names:               "CORE-10",   "recreated-node/ipv4",                   Stalls;
    reserves_nothing:              "CORE-11",   "burst/ipv4",                            OVERLAP;
    never_wraps_around:            "CORE-11",   "rolling-replacement/ipv4",              Stalls;
    reserves_on_every_update:      "CORE-12",   "updates-to-new-node/ipv4",              Stalls;
    ignores_service_ranges:        "CORE-13",   "service-range-in-pool/ipv4",            IN_SERVICE_RANGE;
    needs_two_blocks:              "CORE-14",   "one-block-pool/ipv4",                   Stalls;
    frees_shared_blocks:           "CORE-16",   "block-held-twice/ipv4",                 OVERLAP;

    writes_one_family:             "DUAL-01",   "both-families",                         Wrong;
    leaks_spare_family:            "DUAL-02",   "one-family-full/ipv6",                  Stalls;
    frees_one_family:              "DUAL-03",   "deleted-dual-stack-node",               Stalls;
    relearns_one_family:           "DUAL-04",   "dual-stack-restart/ipv6-scarce",        OVERLAP;
    overlooks_single_stack_nodes:  "DUAL-05",   "family-added",                          OVERLAP;
    crashes_on_extra_family:       "POOL-05",   "dual-stack-node-in-single-stack-pools", DiesAtStart;
    crashes_on_ipv6_first:         "DUAL-07",   "preset-family-order/ipv6-first",        EXIT;

    frees_whole_wide_block:        "RECONF-01", "mask-grows",                            OVERLAP;
    compares_first_addresses:      "RECONF-02", "mask-shrinks/ipv4",                     OVERLAP;
    forgets_replaced_pools:        "RECONF-03", "range-grows/ipv4",                      OVERLAP;
    crashes_on_stray_block:        "RECONF-04", "stray-block",                           DiesAtStart;
    empties_huge_pools:            "RECONF-06", "huge-ipv6-pool",                        Stalls;

    never_retries:                 "FAULT-01",  "refused-write/server-error",            Stalls;
    leaks_on_refusal:              "FAULT-01",  "refused-write/conflict",                Stalls;
    frees_but_keeps_writing:       "FAULT-01",  "retries-run-out",                       OVERLAP;
    frees_on_lost_reply:           "FAULT-02",  "lost-reply-and-stalled-watch",          OVERLAP;
    leaks_on_deletion_mid_write:   "FAULT-03",  "deleted-during-write",                  Stalls;
    writes_by_name:                "FAULT-03",  "recreated-during-write",                OVERLAP;
    leaks_spare_block:             "FAULT-04",  "assigned-during-write",                 Stalls;
    relist_misses_deletions:       "FAULT-05",  "changes-during-cut-watch",              Stalls;
    relist_matches_names:          "FAULT-05",  "recreated-during-cut-watch",            Stalls;
    crashes_on_missed_deletion:    "FAULT-05",  "changes-during-cut-watch",              EXIT;
    reserves_on_stale_events:      "FAULT-06",  "late-echo",                             Stalls;
    serves_before_first_list:      "FAULT-07",  "slow-first-list",                       OVERLAP;
    never_reconnects:              "FAULT-08",  "partition",                             Stalls;
    never_backs_off:               "FAULT-09",  "backs-off",                             Wrong;
    retries_for_ever:              "FAULT-09",  "quiet-when-idle",                       Wrong;

    skips_election:                "HA-01",     "replica-joins-during-write",            OVERLAP;
    takes_over_with_old_view:      "HA-02",     "take-over/killed",                      OVERLAP;
    outstays_its_lease:            "HA-03",     "leader-returns-with-stale-write",       OVERLAP;
    skips_fence:                   "HA-04",     "write-outlives-leader",                 OVERLAP;

    crd_is_namespaced:             "API-01",    "api-fields",                            Stalls;
    crd_accepts_no_range:          "API-02",    "api-bad-ranges",                        Wrong;
    crd_accepts_oversize_blocks:   "API-03",    "api-bad-host-bits",                     Wrong;
    crd_accepts_added_fields:      "API-04",    "api-no-added-fields",                   Wrong;

    new_pool_wakes_nobody:         "POOL-01",   "node-before-first-pool",                Stalls;
    keeps_one_pool_per_selector:   "POOL-02",   "story-discontiguous-ranges",            Stalls;
    keeps_ledger_per_pool:         "POOL-03",   "two-sizes-in-one-range",                OVERLAP;
    ignores_blocks_before_pool:    "POOL-04",   "pool-around-held-block",                OVERLAP;
    mixes_pools:                   "POOL-05",   "pools-of-mixed-families",               Stalls;
    crashes_without_pool:          "POOL-06",   "no-pool-for-node",                      EXIT;
    skips_finalized_pools:         "POOL-07",   "pool-born-with-finalizer",              Stalls;

    ignores_selectors:             "SEL-01",    "pools-by-zone",                         UNLAWFUL_BLOCK;
    needs_every_term:              "SEL-02",    "terms-are-alternatives",                Stalls;
    needs_one_requirement:         "SEL-02",    "term-needs-every-requirement",          UNLAWFUL_BLOCK;
    treats_fields_as_labels:       "SEL-03",    "select-by-name/not-in",                 UNLAWFUL_BLOCK;
    compares_numbers_as_text:      "SEL-04",    "selector-operators/gt",                 Stalls;
    ignores_relabelling:           "SEL-05",    "relabelled-to-match",                   Stalls;
    ignores_unmatched_holders:     "SEL-06",    "held-by-unmatched-node",                OVERLAP;
    leaks_relabelled_nodes:        "SEL-06",    "relabelled-away",                       Stalls;
    stops_at_full_pool:            "SEL-07",    "full-pool-passed-over",                 Stalls;

    never_protects_pools:          "FIN-01",    "pool-in-use-is-protected",              Wrong;
    releases_pools_at_start:       "FIN-02",    "deleted-pool-across-restart",           Wrong;
    releases_only_on_pool_events:  "FIN-03",    "deleted-pool-goes",                     Stalls;
    serves_from_terminating_pools: "FIN-04",    "terminating-pool-serves-nobody/no-selector", UNLAWFUL_BLOCK;
    forgets_removed_pools:         "FIN-06",    "pool-removed-by-force",                 OVERLAP;
    wipes_pool_finalizers:         "FIN-07",    "foreign-finalizer",                     Wrong;

    prefers_open_pools:            "ORD-01",    "selector-first",                        Wrong;
    sums_terms:                    "ORD-02",    "best-term-counts",                      Wrong;
    ranks_by_addresses:            "ORD-03",    "fewest-blocks",                         Wrong;
    prefers_large_blocks:          "ORD-04",    "fewest-host-bits",                      Wrong;
    ranks_open_pools_by_name:      "ORD-05",    "order-without-selectors",               Wrong;

    ignores_mask_flag:             "FLAG-01",   "pool-from-flags/ipv4",                  Stalls;
    keeps_old_flag_pool:           "FLAG-02",   "changed-flags/mask",                    UNLAWFUL_BLOCK;
    recreates_flag_pool:           "FLAG-02",   "same-flags",                            Wrong;
    reuses_flag_pool_name:         "FLAG-03",   "flags-change-back",                     Wrong;
    pins_inherited_blocks:         "FLAG-04",   "nodes-taken-over",                      Stalls;

    ignores_new_service_cidrs:     "SVC-01",    "service-cidr-added/ipv4",               IN_SERVICE_RANGE;
    serves_before_service_cidrs:   "SVC-01",    "service-cidr-before-start",             IN_SERVICE_RANGE;
}

#[test]
#[ignore = "waits out the full patience for each mutant that stalls"]
fn stalls_are_no_effect_of_a_short_patience() -> ipamcheck::Result<()> {
    let stalling = MUTANTS.iter().filter(|mutant| mutant.sign == Stalls).collect();
    in_parallel(stalling, 8, |mutant| mutant.assert_caught(FULL_PATIENCE)).into_iter().collect()
}

#[test]
fn every_fault_is_in_the_table() {
    let listing = String::from_utf8(Command::new(ALLOCATOR).arg("--list-faults").output().unwrap().stdout).unwrap();
    assert_eq!(listing.lines().collect::<Vec<_>>(), MUTANTS.iter().map(Mutant::fault).collect::<Vec<_>>());
}

#[test]
fn every_must_has_a_mutant_that_fails_a_mandatory_scenario() {
    let mut uncovered = musts_of_allocators();
    assert!(uncovered.contains("INV-01") && uncovered.contains("CORE-01"), "the catalogue was misread");
    for mutant in MUTANTS.iter().filter(|mutant| !scenario(mutant.scenario).is_extended()) {
        uncovered.remove(mutant.requirement);
        if let Breaks(invariant) = mutant.sign {
            uncovered.remove(invariant);
        }
    }
    assert!(uncovered.is_empty(), "no mutant is caught for {uncovered:?}");
}

/// The invariants, and the MUSTs of every profile but those that judge the cluster or need real nodes.
fn musts_of_allocators() -> BTreeSet<String> {
    let catalogue: Value =
        serde_yaml::from_str(include_str!("../../../harness/requirements.yaml")).expect("it is YAML");
    let items = |list: &Value| list.as_sequence().expect("it is a list").clone();
    let profiles =
        items(&catalogue["profiles"]).into_iter().filter(|it| it["judges"] != "cluster" && it["name"] != "kind");
    let requirements = profiles.flat_map(|it| items(&it["requirements"])).chain(items(&catalogue["invariants"]));
    requirements.filter(|it| it["level"] != "should").filter_map(|it| it["id"].as_str().map(Into::into)).collect()
}
