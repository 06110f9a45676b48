//! Every mutant is caught for the right requirement, at the right step, and every MUST has a mutant.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use ipamcheck::{Outcome, Scenario, Verdict};
use rstest::rstest;
use serde_yaml::Value;

use crate::mutant::Mutant;
use crate::mutant::Sign::{self, *};
use crate::swept::{SWEPT, Swept};
use crate::{ALLOCATOR, in_parallel, scenario, target};

const OVERLAP: Sign = Breaks("INV-01");
const UNLAWFUL_BLOCK: Sign = Breaks("INV-02");
const IN_SERVICE_RANGE: Sign = Breaks("INV-03");
const EXIT: Sign = Breaks("INV-04");
const DAMAGE: Sign = Breaks("INV-05");
const ALARM: Sign = Breaks("INV-07");

/// Makes both the table, and a test of each of its rows.
macro_rules! mutants {
    ($($(#[$attribute:meta])? $name:ident: $requirement:literal, $scenario:literal, $($step:literal)|+, $sign:ident, $words:literal;)*) => {
        const MUTANTS: &[Mutant] = &[$(Mutant {
            name: stringify!($name),
            requirement: $requirement,
            scenario: $scenario,
            steps: &[$($step),+],
            sign: $sign,
            words: $words,
        }),*];

        #[rstest]
        $($(#[$attribute])? #[case::$name(stringify!($name))])*
        fn mutant(#[case] name: &str) {
            MUTANTS.iter().find(|mutant| mutant.name == name).unwrap().assert_caught_for_its_fault();
        }
    };
}

// The fault, its requirement, the scenario, the steps that show it, how it shows, and words that prove it.
mutants! {
    overlaps_for_a_moment:         "INV-01",    "waiting-node/ipv4", 5 | 6, OVERLAP, "of node a";
    misaligns_blocks:              "INV-02",    "new-node/ipv4", 1 | 2, UNLAWFUL_BLOCK, "is not aligned";
    halves_blocks:                 "INV-02",    "new-node/ipv6", 1 | 2, UNLAWFUL_BLOCK, "the wrong size";
    crashes_when_full:             "INV-04",    "whole-pool/ipv4", 1, EXIT, "CrashesWhenFull";
    deletes_waiting_nodes:         "INV-05",    "waiting-node/ipv4", 3 | 4, DAMAGE, "late was deleted";
    wipes_labels:                  "INV-05",    "pools-by-zone", 1, DAMAGE, "lost its label";
    wipes_finalizers:              "INV-05",    "terminating-node/ipv4", 1 | 2 | 3, DAMAGE, "lost its finalizer";
    reports_data_race:             "INV-07",    "whole-pool/ipv4", 0, ALARM, "DATA RACE";

    waits_for_an_update:           "CORE-01",   "new-node/ipv4", 2, Stalls, "0 of 1 nodes";
    skips_listed_nodes:            "CORE-02",   "nodes-before-target/ipv4", 3, Stalls, "0 of 3 nodes";
    skips_first_block:             "CORE-03",   "whole-pool/ipv4", 1, Stalls, "3 of 4 nodes";
    skips_last_block:              "CORE-03",   "whole-pool/ipv6", 1, Stalls, "3 of 4 nodes";
    runs_past_the_end:             "CORE-03",   "whole-pool/ipv4", 1, UNLAWFUL_BLOCK, "lies in no pool";
    forgets_waiting_nodes:         "CORE-04",   "waiting-node/ipv4", 6, Stalls, "0 of 1 nodes";
    never_frees:                   "CORE-05",   "deleted-node/ipv4", 4, Stalls, "2 of 3 nodes";
    frees_terminating_nodes:       "CORE-06",   "terminating-node/ipv4", 5, OVERLAP, "of node leaving";
    ignores_foreign_blocks:        "CORE-07",   "preset-while-running/ipv4", 3, OVERLAP, "of node preset";
    starts_empty:                  "CORE-08",   "killed-target/ipv4", 5, OVERLAP, "node fill-";
    serves_while_listing:          "CORE-08",   "waiting-nodes-list-first/ipv4", 5 | 6, OVERLAP, "of node z";
    trusts_its_checkpoint:         "CORE-09",   "changes-while-down/ipv4", 7, Stalls, "0 of 1 nodes";
    remembers_names:               "CORE-10",   "recreated-node/ipv4", 5, Stalls, "0 of 1 nodes";
    reserves_nothing:              "CORE-11",   "burst/ipv4", 1 | 2, OVERLAP, "of node node-";
    never_wraps_around:            "CORE-11",   "rolling-replacement/ipv4", 3, Stalls, "1 of 3 nodes";
    reserves_on_every_update:      "CORE-12",   "updates-to-new-node/ipv4", 5, Stalls, "of 3 nodes";
    ignores_service_ranges:        "CORE-13",   "service-range-in-pool/ipv4", 1, IN_SERVICE_RANGE, "range 10.60.1.0/24";
    needs_two_blocks:              "CORE-14",   "one-block-pool/ipv4", 2, Stalls, "0 of 1 nodes";
    frees_shared_blocks:           "CORE-16",   "block-held-twice/ipv4", 6, OVERLAP, "of node second";

    reads_one_page:                "CORE-18",   "thousand-nodes", 4, OVERLAP, "which overlaps";
    cuts_ipv6_in_half:             "CORE-19",   "real-ranges/ipv6-64", 2, Stalls, "1 of 3 nodes";
    counts_only_remembered_nodes:  "CORE-20",   "preset-while-down/ipv4", 10, OVERLAP, "of node preset";
    gives_remembered_blocks:       "CORE-20",   "recreated-while-down/ipv6", 9 | 10, OVERLAP, "of node heir";
    frees_terminating_nodes_late:  "CORE-06",   "long-termination", 6, OVERLAP, "of node leaving";
    frees_whole_wide_block_late:   "RECONF-01", "mask-grows-and-time-passes", 8, OVERLAP, "of node stays";
    frees_on_slow_write:           "FAULT-10",  "slow-write", 8, OVERLAP, "of node rival";
    leaks_ipv6_on_refusal:         "FAULT-01",  "failed-writes-with-ipv6/dual-stack", 12, Stalls, "of 2 nodes";
    relist_leaks_ipv6:             "FAULT-05",  "cut-watch-with-ipv6/dual-stack", 10, Stalls, "1 of 3 nodes";
    takes_over_without_ipv6:       "HA-02",     "take-over-with-ipv6/dual-stack", 5, OVERLAP, "got fd00:60::";

    frees_not_ready_nodes:         "CORE-21",   "life-of-a-node", 10 | 11 | 12, OVERLAP, "which overlaps";
    frees_cordoned_nodes:          "CORE-21",   "life-of-a-node", 10 | 11 | 12, OVERLAP, "which overlaps";
    skips_cordoned_nodes:          "CORE-21",   "nodes-of-all-sorts", 9, Stalls, "6 of 7 nodes";
    wipes_taints:                  "INV-05",    "nodes-of-all-sorts", 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9, DAMAGE, "lost its taint";
    uncordons:                     "INV-05",    "nodes-of-all-sorts", 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9, DAMAGE, "unschedulable=true";
    keys_by_short_name:            "CORE-22",   "similar-names/domains", 4, OVERLAP, "of node web";
    keys_by_cut_name:              "CORE-22",   "similar-names/longest", 4, OVERLAP, "of node long-";
    reads_pools_once:              "CORE-23",   "pool-after-start", 6, Stalls, "0 of 1 nodes";
    keys_by_address:               "CORE-22",   "successor-with-same-address", 4, OVERLAP, "of node new";
    stops_at_short_page:           "FAULT-13",  "short-pages/whole", 6, OVERLAP, "of node node-";
    stops_when_watch_ends:         "FAULT-13",  "short-watches", 7, Stalls, "0 of 3 nodes";
    crashes_on_bookmark:           "FAULT-13",  "short-watches", 3 | 4 | 5 | 6 | 7, EXIT, "CrashesOnBookmark";
    ignores_expiry:                "FAULT-05",  "changes-during-cut-watch", 11, Stalls, "0 of 1 nodes";
    frees_on_server_error:         "FAULT-12",  "failed-write-has-landed/server-error", 12 | 13 | 14, OVERLAP, "which overlaps";
    frees_on_conflict:             "FAULT-12",  "failed-write-lands-after-relist", 11 | 12 | 13, OVERLAP, "node z got";
    counts_before_it_watches:      "FAULT-14",  "deleted-between-first-lists", 9, Stalls, "2 of 3 nodes";
    ignores_failed_renewals:       "HA-05",     "renewals-refused", 11 | 12, OVERLAP, "of node rival-";
    trusts_missing_lease:          "DIS-01",    "lease-deleted", 12 | 13, OVERLAP, "of node rival-";
    trusts_unseen_lease:           "DIS-01",    "lease-deleted-unseen", 14 | 15, OVERLAP, "of node rival-";
    renews_anothers_lease:         "DIS-01",    "lease-changes-hands", 19 | 20 | 21, OVERLAP, "of node rival-";
    retries_taken_blocks:          "DIS-05",    "block-taken-during-retries", 8 | 9, OVERLAP, "of node squatter";
    retries_from_deleted_pools:    "FIN-04",    "pool-deleted-during-retries", 8 | 9, Wrong, "should have stayed unserved";
    retries_into_service_cidrs:    "SVC-01",    "service-cidr-added-during-retries", 8 | 9, Wrong, "should have stayed unserved";
    jams_on_failing_node:          "FAULT-15",  "one-node-cannot-be-written", 5, Stalls, "0 of 2 nodes";
    #[cfg_attr(not(target_os = "linux"), ignore = "the local back end needs Linux")]
    resumes_after_outage:          "DIS-02",    "etcd-restored", 10, Stalls, "0 of 2 nodes";
    covers_node_addresses:         "DIS-03",    "node-address-in-pool", 3, Wrong, "2 nodes fit, but 3";
    lists_any_version:             "DIS-04",    "stale-first-list", 6 | 7, OVERLAP, "of node holder";
    releases_selective_pools_at_start: "FIN-02",    "deleted-selective-pool-across-restart", 5, Wrong, "main is gone";
    releases_pools_of_adopted_nodes: "FIN-08",  "deleted-pool-waits-for-adopted-node", 7, Wrong, "main is gone";
    serves_from_unprotected_pools: "FIN-01",    "pool-cannot-be-protected", 5, Wrong, "should have stayed unserved";
    forgets_old_stray_blocks:      "POOL-04",   "pool-around-long-held-block", 4, OVERLAP, "of node preset";

    writes_one_family:             "DUAL-01",   "both-families", 1, Wrong, "from pool dual";
    leaks_spare_family:            "DUAL-02",   "one-family-full/ipv6", 8, Stalls, "1 of 2 nodes";
    frees_one_family:              "DUAL-03",   "deleted-dual-stack-node", 4, Stalls, "0 of 1 nodes";
    relearns_one_family:           "DUAL-04",   "dual-stack-restart/ipv6-scarce", 4, OVERLAP, "got fd00:60::";
    overlooks_single_stack_nodes:  "DUAL-05",   "family-added", 4, OVERLAP, "got 10.60.";
    crashes_on_extra_family:       "POOL-05",   "dual-stack-node-in-single-stack-pools", 2 | 3, DiesAtStart, "CrashesOnExtraFamily";
    crashes_on_ipv6_first:         "DUAL-07",   "preset-family-order/ipv6-first", 4 | 5, EXIT, "CrashesOnIpv6First";

    frees_whole_wide_block:        "RECONF-01", "mask-grows", 5, OVERLAP, "/24 of node a";
    compares_first_addresses:      "RECONF-02", "mask-shrinks/ipv4", 4, OVERLAP, "/23 of node a";
    forgets_replaced_pools:        "RECONF-03", "range-grows/ipv4", 4, OVERLAP, "node extra-1 got";
    crashes_on_stray_block:        "RECONF-04", "stray-block", 2 | 3, DiesAtStart, "CrashesOnStrayBlock";
    empties_huge_pools:            "RECONF-06", "huge-ipv6-pool", 5, Stalls, "0 of 2 nodes";

    frees_but_keeps_writing:       "FAULT-01",  "retries-run-out", 4, OVERLAP, "of node a";
    frees_on_lost_reply:           "FAULT-02",  "lost-reply-and-stalled-watch", 14 | 15 | 16, OVERLAP, "node rival got";
    leaks_on_deletion_mid_write:   "FAULT-03",  "deleted-during-write", 6, Stalls, "3 of 4 nodes";
    leaks_spare_block:             "FAULT-04",  "assigned-during-write", 10, Stalls, "0 of 1 nodes";
    relist_misses_deletions:       "FAULT-05",  "changes-during-cut-watch", 12, Stalls, "0 of 2 nodes";
    relist_matches_names:          "FAULT-05",  "recreated-during-cut-watch", 11, Stalls, "0 of 1 nodes";
    relist_frees_last:             "FAULT-05",  "block-changes-hands-during-cut-watch", 12, OVERLAP, "of node second";
    crashes_on_missed_deletion:    "FAULT-05",  "changes-during-cut-watch", 9 | 10 | 11, EXIT, "CrashesOnMissedDeletion";
    reserves_on_stale_events:      "FAULT-06",  "late-echo", 6, Stalls, "of 3 nodes";
    serves_before_first_list:      "FAULT-07",  "slow-first-list", 7 | 8, OVERLAP, "of node node-";
    never_reconnects:              "FAULT-08",  "partition", 10, Stalls, "0 of 1 nodes";
    never_backs_off:               "FAULT-09",  "backs-off", 4, Wrong, "more than 60 requests";
    retries_for_ever:              "FAULT-09",  "quiet-when-idle", 9, Wrong, "more than 2 requests";

    skips_election:                "HA-01",     "replica-joins-during-write", 10, OVERLAP, "of node rival";
    takes_over_with_old_view:      "HA-02",     "take-over/killed", 5 | 6 | 7, OVERLAP, "which overlaps";
    outstays_its_lease:            "HA-03",     "leader-returns-with-stale-write", 9 | 10, OVERLAP, "of node rival-";
    skips_fence:                   "HA-04",     "write-outlives-leader", 9 | 10, OVERLAP, "of node rival-";
    fences_in_background:          "HA-04",     "slow-successor", 11 | 12 | 13 | 14, OVERLAP, "of node rival-";

    crd_is_namespaced:             "API-01",    "api-fields", 2, Stalls, "where 1 should be";
    crd_accepts_no_range:          "API-02",    "api-bad-ranges", 2, Wrong, "no-range was accepted";
    crd_accepts_oversize_blocks:   "API-03",    "api-bad-host-bits", 3, Wrong, "wide was accepted";
    crd_accepts_added_fields:      "API-04",    "api-no-added-fields", 3, Wrong, "only was accepted";

    new_pool_wakes_nobody:         "POOL-01",   "node-before-first-pool", 4, Stalls, "0 of 1 nodes";
    keeps_one_pool_per_selector:   "POOL-02",   "story-discontiguous-ranges", 1, Stalls, "2 of 5 nodes";
    keeps_ledger_per_pool:         "POOL-03",   "two-sizes-in-one-range", 3, OVERLAP, "of node small";
    ignores_blocks_before_pool:    "POOL-04",   "pool-around-held-block", 4, OVERLAP, "of node preset";
    mixes_pools:                   "POOL-05",   "pools-of-mixed-families", 1, Stalls, "4 of 6 nodes";
    crashes_without_pool:          "POOL-06",   "no-pool-for-node", 1 | 2, EXIT, "CrashesWithoutPool";
    skips_finalized_pools:         "POOL-07",   "pool-born-with-finalizer", 2, Stalls, "0 of 2 nodes";

    ignores_selectors:             "SEL-01",    "pools-by-zone", 1, UNLAWFUL_BLOCK, "does not match";
    needs_every_term:              "SEL-02",    "terms-are-alternatives", 3, Stalls, "0 of 2 nodes";
    needs_one_requirement:         "SEL-02",    "term-needs-every-requirement", 3, UNLAWFUL_BLOCK, "does not match";
    treats_fields_as_labels:       "SEL-03",    "select-by-name/not-in", 3 | 4, UNLAWFUL_BLOCK, "does not match";
    compares_numbers_as_text:      "SEL-04",    "selector-operators/gt", 2, Stalls, "0 of 1 nodes";
    ignores_relabelling:           "SEL-05",    "relabelled-to-match", 4, Stalls, "0 of 1 nodes";
    ignores_unmatched_holders:     "SEL-06",    "held-by-unmatched-node", 3, OVERLAP, "of node outsider";
    leaks_relabelled_nodes:        "SEL-06",    "relabelled-away", 6, Stalls, "0 of 1 nodes";
    stops_at_full_pool:            "SEL-07",    "full-pool-passed-over", 1, Stalls, "1 of 3 nodes";

    never_protects_pools:          "FIN-01",    "pool-in-use-is-protected", 4, Wrong, "has no finalizer";
    releases_pools_at_start:       "FIN-02",    "deleted-pool-across-restart", 5, Wrong, "main is gone";
    releases_only_on_pool_events:  "FIN-03",    "deleted-pool-goes", 6, Stalls, "is still there";
    serves_from_terminating_pools: "FIN-04",    "terminating-pool-serves-nobody/no-selector", 4, UNLAWFUL_BLOCK, "removed before";
    forgets_removed_pools:         "FIN-06",    "pool-removed-by-force", 7, OVERLAP, "of node a";
    wipes_pool_finalizers:         "FIN-07",    "foreign-finalizer", 6, Wrong, "main is gone";

    prefers_open_pools:            "ORD-01",    "selector-first", 2, Wrong, "from pool b-selective";
    sums_terms:                    "ORD-02",    "best-term-counts", 2, Wrong, "from pool b-best-term";
    ranks_by_addresses:            "ORD-03",    "fewest-blocks", 2, Wrong, "from pool b-four";
    prefers_large_blocks:          "ORD-04",    "fewest-host-bits", 2, Wrong, "from pool b-small";
    ranks_open_pools_by_name:      "ORD-05",    "order-without-selectors", 2, Wrong, "from pool c-few-blocks";

    ignores_mask_flag:             "FLAG-01",   "pool-from-flags/ipv4", 1, Stalls, "where 1 should be";
    keeps_old_flag_pool:           "FLAG-02",   "changed-flags/mask", 3, UNLAWFUL_BLOCK, "removed before";
    recreates_flag_pool:           "FLAG-02",   "same-flags", 4, Wrong, "are not the ones";
    reuses_flag_pool_name:         "FLAG-03",   "flags-change-back", 7, Wrong, "did not start";
    pins_inherited_blocks:         "FLAG-04",   "nodes-taken-over", 7, Stalls, "0 of 1 nodes";

    ignores_new_service_cidrs:     "SVC-01",    "service-cidr-added/ipv4", 2, IN_SERVICE_RANGE, "the Service range";
    serves_before_service_cidrs:   "SVC-01",    "service-cidr-before-start", 4 | 5, IN_SERVICE_RANGE, "the Service range";
}

#[test]
#[ignore = "waits out the full patience for each mutant that stalls"]
fn stalls_outlast_the_full_patience() {
    let stalling = MUTANTS.iter().filter(|mutant| mutant.sign == Stalls).collect();
    in_parallel(stalling, 8, |mutant| mutant.assert_shown_by(&mutant.run(None)));
}

#[test]
fn a_program_that_only_exits_passes_for_no_mutant() {
    let harness = target("mutant", "false").set("binary", "false").build().unwrap();
    for name in BTreeSet::from_iter(MUTANTS.iter().map(|mutant| mutant.scenario)) {
        let outcome = harness.run(scenario(name)).unwrap();
        for mutant in MUTANTS.iter().filter(|mutant| mutant.scenario == name) {
            assert!(!mutant.is_shown_by(&outcome), "{} is taken as caught by:\n{outcome}", mutant.name);
        }
    }
}

#[test]
fn every_fault_is_in_a_table() {
    let listing = String::from_utf8(Command::new(ALLOCATOR).arg("--list-faults").output().unwrap().stdout).unwrap();
    let in_tables = MUTANTS.iter().map(Mutant::fault).chain(SWEPT.iter().map(Swept::fault));
    assert_eq!(BTreeSet::from_iter(listing.lines().map(String::from)), in_tables.collect());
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
    uncovered.retain(|id| SWEPT.iter().all(|it| it.requirement != id));
    assert!(uncovered.is_empty(), "no mutant is caught for {uncovered:?}");
}

/// These ask for what the plain allocator lacks, so it is the mutant of them all.
#[test]
fn the_plain_allocator_fails_every_scenario_of_operations() {
    let harness = target("mutant", "operations").patience(Duration::from_secs(2)).build().unwrap();
    let exits_at_once = target("mutant", "operations-false").set("binary", "false").build().unwrap();
    let mut scenarios = Vec::from_iter(Scenario::suite().iter().filter(|it| it.profile() == Some("operations")));
    // It always puts IPv4 first, as this one row asks.
    scenarios.retain(|it| it.name() != "family-order-of-flags/cluster-cidr");
    let wrong = in_parallel(scenarios, 4, |scenario| {
        let [plain, dead] = [&harness, &exits_at_once].map(|harness| harness.run(scenario).unwrap());
        let is_right = fails_while_running(scenario, &plain) && !fails_while_running(scenario, &dead);
        (!is_right).then(|| format!("{plain}\nand with `false`: {dead}"))
    });
    let wrong = Vec::from_iter(wrong.into_iter().flatten());
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The target was at work when it failed, and it failed for what the scenario verifies or for a wrong block.
fn fails_while_running(scenario: &Scenario, outcome: &Outcome) -> bool {
    outcome.violations.first().filter(|_| outcome.verdict == Verdict::Failed).is_some_and(|first| {
        let is_about_blocks = ["INV-01", "INV-02", "INV-03"].contains(&first.requirement.as_str());
        let has_started = first.step.is_some() && !first.message.contains("did not start");
        let died_of_a_fault = outcome.to_string().contains("a fault injected by ipamcheck");
        (has_started || died_of_a_fault) && (is_about_blocks || scenario.verifies().contains(&first.requirement))
    })
}

/// The invariants, and the MUSTs of every profile but `operations` and those that judge the cluster or need real nodes.
fn musts_of_allocators() -> BTreeSet<String> {
    let catalogue: Value =
        serde_yaml::from_str(include_str!("../../../harness/requirements.yaml")).expect("it is YAML");
    let items = |list: &Value| list.as_sequence().expect("it is a list").clone();
    let profiles = items(&catalogue["profiles"])
        .into_iter()
        .filter(|it| it["judges"] != "cluster" && it["name"] != "kind" && it["name"] != "operations");
    let requirements = profiles.flat_map(|it| items(&it["requirements"])).chain(items(&catalogue["invariants"]));
    requirements.filter(|it| it["level"] != "should").filter_map(|it| it["id"].as_str().map(Into::into)).collect()
}
