//! The suite judges allocators wherever they keep their blocks. The look-alike stands in for each kind of store.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use ipamcheck::{Builder, Harness, Outcome, Result, Scenario, Session, Verdict};
use rstest::rstest;

const PROGRAM: &str = env!("CARGO_BIN_EXE_ipamcheck-look-alike");
const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/targets/look-alike");

/// A target file of the look-alike's or a built-in one for Cilium, with more flags, and more lines at its end.
fn variant(store: &str, flags: &[&str], lines: &str) -> Builder {
    edited(store, flags, |text| text + lines)
}

fn edited(store: &str, flags: &[&str], edit: impl FnOnce(String) -> String) -> Builder {
    let is_built_in = store.starts_with("cilium");
    let folder = if is_built_in { concat!(env!("CARGO_MANIFEST_DIR"), "/../harness/targets") } else { FOLDER };
    let text = fs::read_to_string(format!("{folder}/{store}.yaml")).expect("the target file is there");
    let flags_as = |separator: &str| flags.iter().map(|flag| format!("{separator}{flag}")).collect::<String>();
    let text = text
        .replace("file: kinds.yaml", &format!("file: {FOLDER}/kinds.yaml"))
        .replace("\n  - --ipam=", &(flags_as("\n  - ") + "\n  - --ipam="))
        .replace(", --ipam=", &(flags_as(", ") + ", --ipam="));

    let test = std::thread::current().name().unwrap_or_default().replace("::", "-");
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stores").join(test).join(store);
    fs::create_dir_all(&out).and_then(|()| fs::write(out.join("target.yaml"), edit(text))).expect("a writable folder");
    let builder = Harness::builder(out.join("target.yaml")).set("binary", PROGRAM).out(out);
    if is_built_in { builder.set("crds", FOLDER) } else { builder }
}

fn run(harness: &Harness, name: &str) -> Result<Outcome> {
    harness.run(Scenario::suite().iter().find(|each| each.name() == name).expect("a built-in scenario"))
}

fn play(harness: &Harness, range: &str, steps: &str) -> Result<Outcome> {
    let head = "apiVersion: ipamcheck/v1\nkind: Scenario\nname: own";
    let pools = format!("pools: [{{name: main, ipv4: {range}, hostBits: 8}}]");
    harness.run(&Scenario::parse(&format!("{head}\n{pools}\nsteps: [{steps}]"))?[0])
}

fn await_blocks(session: &Session, node: &str, count: usize) {
    let began = Instant::now();
    while session.blocks(node).len() < count {
        assert!(began.elapsed() < Duration::from_secs(300), "node {node} never has {count} blocks");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
fn assert_fails(outcome: &Outcome, requirement: &str, words: &str) {
    assert_eq!(outcome.verdict, Verdict::Failed, "{outcome}");
    let first = &outcome.violations[0];
    assert!(first.requirement == requirement && first.message.contains(words), "{outcome}");
}

#[rstest]
#[case::json_annotation("json-annotation", &["preset-while-running/ipv4", "lost-reply"])]
#[case::pool_status("pool-status", &["preset-while-running/ipv6", "deleted-during-write", "changes-while-down/ipv4", "recreated-while-down/ipv4"])]
#[case::cilium_cluster_pool("cilium-cluster-pool", &["preset-family-order/ipv6-first", "assigned-during-write", "changes-during-cut-watch"])]
#[case::cilium_multi_pool("cilium-multi-pool", &["preset-before-start/ipv4"])]
#[case::block_objects("block-objects", &["preset-before-start/ipv4", "changes-while-down/ipv4", "lost-reply"])]
fn a_lawful_allocator_passes(#[case] store: &str, #[case] scenarios: &[&str]) -> Result<()> {
    let harness = variant(store, &[], "").build()?;
    scenarios.iter().try_for_each(|name| run(&harness, name).map(|outcome| outcome.assert_passed()))
}

#[rstest]
fn a_lawful_allocator_passes_a_sample_of_the_sweep(
    #[values("json-annotation", "pool-status", "cilium-cluster-pool", "cilium-multi-pool", "block-objects")]
    store: &str,
) -> Result<()> {
    let story = crate::swept::story("faults/sweep-serve", "*#1 {refused-429,killed-after,reply-lost+watch-cut+rivals}");
    variant(store, &[], "").build()?.run(&story).map(|outcome| outcome.assert_passed())
}

#[rstest]
#[ignore = "takes minutes for each store"]
fn a_lawful_allocator_conforms(
    #[values("json-annotation", "pool-status", "cilium-cluster-pool", "cilium-multi-pool", "block-objects")]
    store: &str,
) -> Result<()> {
    let harness = variant(store, &[], "").build()?;
    let mandatory = harness.claimed().filter(|it| !it.is_extended() && it.profile() != Some("ha"));
    let outcomes = mandatory.map(|scenario| harness.run(scenario)).collect::<Result<Vec<_>>>()?;
    let is_bad = |it: &&Outcome| matches!(it.verdict, Verdict::Failed | Verdict::Inconclusive);
    let bad: Vec<String> = outcomes.iter().filter(is_bad).map(Outcome::to_string).collect();
    assert!(bad.is_empty(), "{}", bad.join("\n"));
    Ok(())
}

#[rstest]
fn an_overlap_is_caught(
    #[values("json-annotation", "pool-status", "cilium-cluster-pool", "cilium-multi-pool", "block-objects")]
    store: &str,
) -> Result<()> {
    let steps = "addNodes: {names: [a], finalizers: [example.com/drain]}, expect: {}, deleteNodes: [a], addNodes: [b], \
                 expect: {nodes: [b]}, expect: {nodes: [b], is: unchanged}";
    let outcome = play(&variant(store, &["--fault=overlaps"], "").build()?, "10.60.0.0/23", steps)?;
    assert_fails(&outcome, "INV-01", "node b got 10.60.0.0/24, which overlaps 10.60.0.0/24 of node a");
    Ok(())
}

#[rstest]
fn a_leak_is_caught(
    #[values("json-annotation", "pool-status", "cilium-cluster-pool", "cilium-multi-pool", "block-objects")]
    store: &str,
) -> Result<()> {
    let mut session =
        variant(store, &["--fault=leaks"], "").patience(Duration::from_secs(2)).build()?.session("leak")?;
    session.steps("[setPools: [{name: main, ipv4: 10.60.0.0/24, hostBits: 8}], startTarget, addNodes: [a]]")?;
    // Only the last step may run into the short patience, however slow the machine is.
    await_blocks(&session, "a", 1);
    session.steps("[deleteNodes: [a], addNodes: [b], expect: {is: servedIfRoom}]")?;
    assert_fails(&session.finish()?, "EXPECT", "node b has no block, though pool main");
    Ok(())
}

#[test]
fn a_claim_that_comes_before_its_node_counts() -> Result<()> {
    let steps = "addNodes: [a], expect: {}, deleteNodes: [a], addNodes: [b], expect: {}, addNodes: [a]";
    let outcome = play(&variant("pool-status", &["--fault=leaves-claims"], "").build()?, "10.60.0.0/23", steps)?;
    assert_fails(&outcome, "INV-01", "node a got 10.60.0.0/24, which overlaps 10.60.0.0/24 of node b");
    Ok(())
}

#[test]
fn either_family_is_not_both_at_once() -> Result<()> {
    let harness = variant("pool-status", &[], "").build()?;
    assert_eq!(run(&harness, "failed-writes-with-ipv6/dual-stack")?.verdict, Verdict::Unsupported);
    harness.assert_passes(&Scenario::built_in("failed-writes-with-ipv6")?);
    Ok(())
}

#[test]
fn a_node_that_another_finalizer_holds_keeps_its_claim() -> Result<()> {
    let harness = variant("pool-status", &["--fault=overlaps"], "node: {metadata: {finalizers: [example.com/own]}}\n");
    let steps = "addNodes: [a], expect: {}, deleteNodes: [a], addNodes: [b], expect: {nodes: [b]}";
    assert_fails(&play(&harness.build()?, "10.60.0.0/23", steps)?, "INV-01", "10.60.0.0/24 of node a");
    Ok(())
}

#[test]
fn after_a_switch_the_new_targets_store_is_read() -> Result<()> {
    let next = variant("pool-status", &[], "").build()?;
    let mut session = variant("json-annotation", &[], "").build()?.session("switch")?;
    session
        .steps("[setPools: [{name: old, ipv4: 10.60.0.0/23, hostBits: 8}], startTarget, addNodes: [a], expect: {}]")?;
    session.switch_target(&next);
    session.steps(
        "[setPools: [{name: new, ipv4: 10.61.0.0/23, hostBits: 8}], startTarget, addNodes: [b], expect: {from: new}]",
    )?;
    session.finish()?.assert_passed();
    Ok(())
}

#[rstest]
#[case::garbled("json-annotation", "--fault=garbles", "INV-02", "(which is no JSON)")]
#[case::crashed("block-objects", "--fault=crashes", "INV-04", "the agent of node a ends with exit code 1")]
fn other_faults_are_reported(
    #[case] store: &str,
    #[case] flag: &str,
    #[case] id: &str,
    #[case] words: &str,
) -> Result<()> {
    let steps = "addNodes: [a], expect: {}";
    assert_fails(&play(&variant(store, &[flag], "").build()?, "10.60.0.0/23", steps)?, id, words);
    Ok(())
}

#[rstest]
#[case::several_blocks("block-objects", "--blocks=2", "[severalBlocks]")]
#[case::kept_blocks("json-annotation", "--keep-ends", "[keepsFirstBlock, keepsLastBlock]")]
fn a_feature_makes_a_design_lawful(#[case] store: &str, #[case] flag: &str, #[case] features: &str) -> Result<()> {
    let harness = variant(store, &[flag], &format!("features: {features}\n")).build()?;
    ["recreated-node/ipv4", "preset-before-start/ipv4", "waiting-node/ipv4", "whole-pool/ipv4"]
        .iter()
        .try_for_each(|it| run(&harness, it).map(|it| it.assert_passed()))
}

#[rstest]
fn a_target_is_held_to_the_blocks_that_it_says_it_keeps(
    #[values("waiting-node/ipv4", "whole-pool/ipv4")] name: &str,
) -> Result<()> {
    let harness = variant("json-annotation", &[], "features: [keepsFirstBlock, keepsLastBlock]\n").build()?;
    assert_fails(&run(&harness, name)?, "INV-02", "declares that it keeps for itself");
    Ok(())
}

#[test]
fn a_second_block_is_a_fault_without_the_feature() -> Result<()> {
    let mut session = variant("block-objects", &["--blocks=2"], "").build()?.session("second")?;
    session.steps("[setPools: [{name: main, ipv4: 10.60.0.0/22, hostBits: 8}], startTarget, addNodes: [a]]")?;
    await_blocks(&session, "a", 2);
    // The first of these fails, unless both claims were seen before the node.
    session.steps("[expect: {is: unchanged}, expect: {from: main}]")?;
    assert_fails(&session.finish()?, "EXPECT", "node a holds 10.60.0.0/24 and 10.60.1.0/24");
    Ok(())
}

#[test]
fn a_one_shot_agent_reads_its_input_and_is_run_again_while_it_has_no_room() -> Result<()> {
    let script =
        r#"read -r name; [ "$name" = "$NODE" ] || exit 2; mkdir "$0/tried" && echo no room && exit 75; exec "$@""#;
    let wrapped = format!("nodeCommand:\n  - sh\n  - -c\n  - '{script}'\n  - '{{{{ dir }}}}'\n");
    let lines = "nodeStdin: '{{ node }}'\nenv: {NODE: '{{ node }}'}\nnodeRetryCodes: [75]\n";
    let out = crate::logs("block-objects", "one-shot");
    let harness = edited("block-objects", &[], |text| text.replace("nodeCommand:\n", &wrapped) + lines).out(&out);
    play(&harness.build()?, "10.60.0.0/23", "addNodes: [a, b], expect: {}")?.assert_passed();
    let log = fs::read_to_string(out.join("scenarios/own/node-agents.log")).expect("the agents' log");
    assert!(log.contains("node a: no room\n") && log.contains("node b: no room\n"), "{log}");
    Ok(())
}

/// The look-alike with kubectl as its tool for pools, after a shell command that may refuse.
fn with_pool_command(before_create: &str, before_delete: &str) -> Result<Harness> {
    let lines = format!(
        r#"tools: [kubectl]
features: [returnsSpareBlocks]
poolCommand:
  create: [sh, -c, '{before_create}; kubectl create --validate=false -f -']
  delete: [sh, -c, '{before_delete}; kubectl delete -f -']
  refusals: [in use]
  stdin:
    apiVersion: mutants.example.com/v1
    kind: GrantTable
    metadata: {{name: "{{{{ pool.name }}}}", namespace: kube-system}}
    spec: {{ranges: "{{{{ pool.ranges }}}}", maskSize: "{{{{ pool.maskIPv4 }}}}"}}
"#
    );
    variant("pool-status", &[], &lines).build()
}

#[rstest]
#[case::the_old_pool_stays(
    "true",
    "echo in use; exit 1",
    "mask-grows",
    Verdict::Passed,
    "refuses the change of pool narrow"
)]
#[case::the_new_pool_is_refused(
    "echo in use; [ {{ pool.name }} = narrow ] || exit 1",
    "true",
    "mask-grows",
    Verdict::Passed,
    "of pool wide"
)]
#[case::an_unused_range(
    "echo in use; [ {{ pool.name }} = first ] || exit 1",
    "true",
    "pool-after-start",
    Verdict::Failed,
    "no node holds"
)]
#[case::every_pool("echo in use; exit 1", "true", "new-node/ipv4", Verdict::Failed, "START")]
#[case::a_typo("true", "echo unknown flag; exit 1", "mask-grows", Verdict::Inconclusive, "unknown flag")]
#[case::it_does_nothing("exit 0", "true", "new-node/ipv4", Verdict::Inconclusive, "did not create the object main")]
fn only_a_refusal_that_protects_held_blocks_is_a_pass(
    #[case] before_create: &str,
    #[case] before_delete: &str,
    #[case] name: &str,
    #[case] verdict: Verdict,
    #[case] words: &str,
) -> Result<()> {
    let outcome = run(&with_pool_command(before_create, before_delete)?, name)?;
    assert!(outcome.verdict == verdict && outcome.to_string().contains(words), "{outcome}");
    Ok(())
}

#[test]
fn a_dual_stack_pool_can_be_an_object_for_each_range() -> Result<()> {
    let harness =
        variant("pool-status", &[], "poolForEachRange: true\nfeatures: [severalBlocks, splitHostBits]\n").build()?;
    run(&harness, "sizes-differ-by-family").map(|outcome| outcome.assert_passed())
}

#[test]
fn an_agent_can_ask_for_a_pool_that_is_yet_to_come() -> Result<()> {
    run(&variant("cilium-multi-pool", &[], "").build()?, "node-before-first-pool")
        .map(|outcome| outcome.assert_passed())
}
