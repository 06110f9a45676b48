//! Fits a scenario to the pools that a borrowed cluster has. Only steps that are known to touch nothing but the
//! scenario's own nodes may run there.

use super::steps::{ExpectStep, NodeCondition, NodeStep, Step, SweepStep};
use crate::model::cidr::Cidr;
use crate::model::pool::Pool;
use crate::spec::scenario::{Scenario, WrittenStep};

/// The most nodes that a scenario may add to a cluster that is not disposable.
pub(crate) const MOST_TEST_NODES: usize = 40;
/// The most free blocks that a disposable cluster may have for its pools to be filled.
pub(crate) const MOST_TO_FILL: usize = 512;
/// Ends the name of what is left of a scenario where pools may not be filled.
pub(crate) const WITHOUT_FILL: &str = "/without-fill";
/// The size of block that a scenario takes when sizes are not its subject.
const USUAL_HOST_BITS: u8 = 8;
/// A node's name must stay a label's value behind its run's prefix.
const LONGEST_NAME: usize = 45;

/// The pools that serve a node which has no labels of note.
pub(crate) fn open_pools(pools: &[Pool]) -> Vec<&Pool> {
    pools.iter().filter(|pool| pool.selects("", &Default::default())).collect()
}

/// Why the scenario cannot run on these pools, if so.
pub(crate) fn why_unfit(scenario: &Scenario, pools: &[Pool], disposable: bool) -> Option<String> {
    let [wanted] = scenario.pools.as_slice() else { return Some("it needs pools of its own making".into()) };
    if wanted.selector.is_some() || !scenario.service_ranges.is_empty() || scenario.replicas.is_some() {
        return Some("it configures the allocator, which is not ours to do".into());
    }
    let is_alike = |pool: &&Pool| {
        let has_families = wanted.ranges().all(|it| pool.ranges().any(|range| range.family() == it.family()));
        let has_size = wanted.host_bits == USUAL_HOST_BITS || wanted.host_bits == pool.host_bits;
        let is_split_if_wanted = wanted.host_bits_ipv6.is_none() || pool.host_bits_ipv6.is_some();
        has_families && has_size && is_split_if_wanted && (wanted.capacity() > 1 || pool.capacity() == 1)
    };
    let open = open_pools(pools);
    if open.is_empty() || !open.iter().all(is_alike) {
        return Some(format!("it is about a pool like {wanted}, which the cluster lacks"));
    }
    if let Some(step) = scenario.steps.iter().find(|written| !is_harmless(&written.step, wanted)) {
        return Some(format!("`{}` cannot be done on an existing cluster", step.text));
    }
    if disposable {
        return None;
    }
    let too_many = (nodes_added(scenario) > MOST_TEST_NODES).then(|| format!("it adds over {MOST_TEST_NODES} nodes"));
    let why = needs_full_pool(scenario).then(|| "it fills the pool".into()).or(too_many);
    why.map(|why| format!("{why}, which takes --disposable"))
}

/// The steps before the first that needs a full pool, as a scenario of their own, if they expect anything.
pub(crate) fn without_fill(scenario: &Scenario) -> Option<Scenario> {
    let cut = scenario.steps.iter().position(|written| is_for_full_pool(&written.step))?;
    let expects = |it: &WrittenStep| matches!(it.step, Step::Expect(_) | Step::Nodes(NodeStep::Churn(_)));
    let last = scenario.steps[..cut].iter().rposition(expects)?;
    // What follows the last expectation is still watched for overlaps, but a node that it adds may be meant to wait.
    let adds = |it: &WrittenStep| matches!(it.step, Step::Nodes(NodeStep::AddNodes(_)));
    let end = scenario.steps[last..cut].iter().position(adds).map_or(cut, |offset| last + offset);
    Some(Scenario {
        name: format!("{}{WITHOUT_FILL}", scenario.name),
        description: Some(format!("The first {end} steps of {}, which leave room in the pool.", scenario.name)),
        steps: scenario.steps[..end].to_vec(),
        digest: format!("{}{WITHOUT_FILL}", scenario.digest),
        ..scenario.clone()
    })
}

pub(crate) fn needs_full_pool(scenario: &Scenario) -> bool {
    scenario.steps.iter().any(|written| is_for_full_pool(&written.step))
}

/// How many nodes it adds in all, fills apart.
pub(crate) fn nodes_added(scenario: &Scenario) -> usize {
    let added = |written: &WrittenStep| match &written.step {
        Step::Nodes(NodeStep::AddNodes(add)) => add.count.unwrap_or(add.names.len()),
        Step::Nodes(NodeStep::Churn(churn)) => churn.batch * churn.rounds,
        _ => 0,
    };
    scenario.steps.iter().map(added).sum()
}

/// A preset block counts, as the allocator could give the same to a real node at that moment.
fn is_for_full_pool(step: &Step) -> bool {
    match step {
        Step::Expect(ExpectStep::Fill(_)) | Step::Sweep(SweepStep::Finish) => true,
        Step::Expect(ExpectStep::Expect(it)) => it.is == NodeCondition::Unserved || it.event || it.at_least.is_some(),
        Step::Nodes(NodeStep::AddNodes(add)) => !add.blocks.is_empty(),
        _ => false,
    }
}

fn is_harmless(step: &Step, wanted: &Pool) -> bool {
    // Controllers act on Kubernetes' own labels, such as a node's role.
    let is_private = |key: &String| !["kubernetes.io/", "k8s.io/", "ipamcheck/"].iter().any(|it| key.contains(it));
    match step {
        Step::Nodes(NodeStep::AddNodes(add)) => {
            let are_names_short = add.names.iter().chain(&add.prefix).all(|name| name.len() <= LONGEST_NAME);
            are_names_short
                && add.changes().is_empty()
                && add.provider_id.is_none()
                && add.labels.keys().all(is_private)
                && (add.blocks.is_empty() || slot(&add.blocks, wanted).is_some())
        }
        Step::Nodes(NodeStep::UpdateNodes(update)) => {
            update.blocks.is_empty() && update.changes().is_empty() && update.labels.keys().all(is_private)
        }
        Step::Nodes(NodeStep::DeleteNodes(_) | NodeStep::FinalizeNodes(_) | NodeStep::Churn(_)) => true,
        Step::Expect(ExpectStep::Expect(expect)) => expect.host_bits.is_none(),
        Step::Expect(ExpectStep::Fill(_)) => true,
        _ => false,
    }
}

/// Which of the pool's blocks this is, if it is one and is spelled plainly.
fn slot(blocks: &[String], pool: &Pool) -> Option<usize> {
    let ([text], [range]) = (blocks, &*Vec::from_iter(pool.ranges())) else { return None };
    let block = text.parse::<Cidr>().ok().filter(|block| block.to_string() == *text && pool.yields(*block))?;
    ((block.first() - range.first()) >> block.host_bits()).try_into().ok()
}

/// Points the steps at the cluster's pools. `room` has the free blocks, which stand for those of the scenario's pool.
pub(crate) fn rewrite(scenario: &mut Scenario, pools: &[Pool], room: &[Vec<Cidr>]) {
    let names: Vec<_> = pools.iter().map(|pool| pool.name.clone()).collect();
    for written in &mut scenario.steps {
        match &mut written.step {
            Step::Expect(ExpectStep::Expect(it)) if !it.from.0.is_empty() => it.from.0.clone_from(&names),
            Step::Expect(ExpectStep::Fill(it)) if !it.from.0.is_empty() => it.from.0.clone_from(&names),
            Step::Nodes(NodeStep::AddNodes(add)) => {
                let blocks = slot(&add.blocks, &scenario.pools[0]).and_then(|slot| room.get(slot));
                add.blocks = blocks.into_iter().flatten().map(ToString::to_string).collect();
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn pools() -> Vec<Pool> {
        vec![serde_json::from_value(json!({"name": "real", "ipv4": "10.244.0.0/16", "hostBits": 7})).unwrap()]
    }

    fn scenario(name: &str) -> Scenario {
        Scenario::built_in(name).unwrap().remove(0)
    }

    #[rstest]
    #[case("new-node/ipv4", false, "")]
    #[case("new-node/ipv6", true, "which the cluster lacks")]
    #[case("whole-pool/ipv4", false, "takes --disposable")]
    #[case("whole-pool/ipv4", true, "")]
    #[case("preset-while-running/ipv4", false, "takes --disposable")]
    #[case("preset-while-running/ipv4", true, "")]
    #[case("one-block-pool/ipv4", true, "which the cluster lacks")]
    #[case("blocks-off-byte-boundaries/ipv4", true, "which the cluster lacks")]
    #[case("killed-target/ipv4", true, "`killTarget` cannot be done")]
    #[case("service-range-in-pool/ipv4", true, "configures the allocator")]
    fn a_scenario_fits_or_says_why_not(#[case] name: &str, #[case] disposable: bool, #[case] why: &str) {
        let found = why_unfit(&scenario(name), &pools(), disposable).unwrap_or_default();
        assert!(found.contains(why) && found.is_empty() == why.is_empty(), "{found}");
    }

    #[test]
    fn what_is_left_without_a_fill_needs_none_and_expects_something() {
        assert!(without_fill(&scenario("whole-pool/ipv4")).is_none());
        let shortened: Vec<_> = Scenario::suite().iter().filter_map(without_fill).collect();
        assert!(shortened.len() > 10 && !shortened.iter().any(needs_full_pool));
    }
}
