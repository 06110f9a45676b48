//! The mutants that are left to the sweep, and the lawful habits under it.
//!
//! A whole story takes minutes, so each test chooses some of its cases by their names.

use std::time::Duration;

use ipamcheck::{Scenario, Verdict};
use rstest::rstest;

use crate::{assert_all_pass, logs, target, target_with};

/// A mutant that stalls must also say that it is at rest, so no result hangs on this.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Swept {
    name: &'static str,
    pub requirement: &'static str,
    story: &'static str,
    cases: &'static str,
    cause: &'static str,
}

/// Makes both the table, and a test of each of its rows.
macro_rules! swept {
    ($($name:ident: $requirement:literal, $story:literal, $cases:literal, $cause:literal;)*) => {
        pub const SWEPT: &[Swept] = &[$(Swept {
            name: stringify!($name), requirement: $requirement, story: $story, cases: $cases, cause: $cause,
        }),*];

        $(#[test]
        fn $name() {
            SWEPT.iter().find(|it| it.name == stringify!($name)).unwrap().assert_found();
        })*
    };
}

swept! {
    frees_on_refusal_after_doubt:  "FAULT-16", "faults/sweep-serve", "* lands-late+retry-refused-4??+rivals", "overlap-on-write-lands-late-and-retry-refused";
    frees_on_timeout:              "FAULT-12", "faults/sweep-serve", "* lands-late+{watch-cut,node-updated}+rivals", "overlap-on-write-lands-late";
    writes_by_name:                "FAULT-03", "faults/sweep-serve", "* lands-late+node-recreated+rivals", "overlap-on-write-";
    crashes_on_plain_text:         "INV-04",   "faults/sweep-serve", "* refused-{429,503}", "exit-on-write-refused-429";
    never_retries_forbidden:       "FAULT-01", "faults/sweep-serve", "* refused-40{1,3}", "unserved-on-write-refused-403";
    never_retries:                 "FAULT-01", "faults/sweep-serve", "* refused-???", "unserved-on-write-refused";
    leaks_on_refusal:              "FAULT-01", "faults/sweep-serve", "* refused-409", "unserved-on-write-refused-409";
    gives_up_after_ten_rounds:     "FAULT-01", "faults/sweep-serve", "* refused-500+*lasts-35", "unserved-on-write-refused-and-retry-refused-and-for-long";
    takes_note_for_done:           "FAULT-16", "faults/sweep-serve", "* killed-{before,after}", "unserved-on-write-killed";
    has_no_deadline:               "FAULT-16", "faults/sweep-serve", "* {silent,watch-silent+rivals}", "unserved-on-write-silent";
    spins_on_deleted_node:         "INV-06",   "faults/sweep-serve", "*patch*#1 node-deleted+rivals", "restless-on-write-node-deleted";
    floods_its_log:                "INV-06",   "faults/sweep-serve", "*patch*#1 node-deleted+rivals", "restless-on-write-node-deleted";
    rebuilds_after_failed_relist:  "FAULT-11", "faults/sweep-relist", "*list*#1 refused-500+watch-paced+rivals", "overlap-on-read-refused";
    takes_failed_list_for_empty:   "FAULT-11", "faults/sweep-relist", "*list*#1 reply-lost+watch-paced+rivals", "overlap-on-read-landed-unseen";
    takes_over_from_lagging_cache: "HA-06",    "ha/sweep-standby", "* standby-watch-stalled+stopped+rivals", "overlap-on-write-standby-behind-and-killed";
}

/// The first row of a built-in story, kept to some of its cases.
pub fn story(name: &str, cases: &str) -> Scenario {
    let file = format!("{}/../scenarios/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(file).expect("there is such a story").replace("- sweep\n", "- sweep: {}\n");
    Scenario::parse(&text.replace("sweep: {", &format!("sweep: {{cases: {cases:?}, ")))
        .expect("it is valid")
        .swap_remove(0)
}

impl Swept {
    pub fn fault(&self) -> String {
        self.name.replace('_', "-")
    }

    fn assert_found(&self) {
        let (story, harness) =
            (story(self.story, self.cases), target("mutant", &self.fault()).set("fault", self.fault()));
        let outcome = harness.patience(PATIENCE).build().and_then(|it| it.run(&story)).expect("a cluster starts");
        assert_eq!(outcome.verdict, Verdict::Failed, "{outcome}");
        let [violation] = &outcome.violations[..] else { panic!("one cause is shown once:\n{outcome}") };
        let name = violation.message.split(':').next().unwrap_or_default();
        assert!(name.starts_with(&format!("found-{}", self.cause)), "{outcome}");
        assert!(violation.requirement == self.requirement || story.verifies().contains(&self.requirement.into()));

        let folder = logs("mutant", &self.fault()).join("scenarios").join(story.name()).join(name);
        assert_eq!(Scenario::load(folder.join("case.yaml")).expect("the case is a scenario")[0].name(), name);
        let log = std::fs::read_to_string(folder.join("target.log")).unwrap_or_default();
        assert!(!name.contains("unserved") || name.contains("silent") || log.ends_with("at rest\n"), "{outcome}");
    }
}

#[rstest]
#[case("needs-to-see-terminating", "faults/sweep-reuse", "*event*#1 watch-expired*", "unserved-on-event")]
#[case("loses-flag-pool-mid-swap", "flags/sweep-flags", "* killed-before", "unserved-on-write-killed")]
#[case("takes-error-for-missing-kind", "service-cidr/sweep-service-cidr", "* refused-500", "service-overlap-on-read")]
#[case(
    "jams-on-finished-release",
    "cluster-cidr/sweep-pool-release",
    "* reply-lost",
    "unserved-on-write-landed-unseen"
)]
#[case("keeps-replaced-pool-spec", "faults/sweep-pool-replace", "*event*#1 watch-refused+rivals", "unserved-on-event")]
#[case(
    "awaits-missed-confirmation",
    "faults/sweep-serve",
    "*#1 reply-late+watch-expired+node-deleted+rivals",
    "unserved-on-write"
)]
#[case("idles-after-lost-lease", "ha/sweep-standby", "*loses-lease*", "unserved-on-write-lease-lost")]
fn each_further_story_finds_a_bug(#[case] bug: &str, #[case] name: &str, #[case] cases: &str, #[case] cause: &str) {
    let harness = target("mutant", bug).set("bug", bug).patience(PATIENCE).build().unwrap();
    let outcome = harness.run(&story(name, cases)).unwrap();
    assert!(
        outcome.violations.first().is_some_and(|it| it.message.starts_with(&format!("found-{cause}"))),
        "{outcome}"
    );
}

#[test]
fn a_streaming_list_that_the_server_refuses_uses_up_no_count() -> ipamcheck::Result<()> {
    let harness = target_with("no-streams", "apiServerArgs: [--feature-gates=WatchList=false]");
    let file = "{apiVersion: ipamcheck/v1, kind: Scenario, name: a, pools: [{name: p, ipv4: 10.60.0.0/23, hostBits: 8}], steps: [\
                inject: {name: second, fault: {refuse: 500}, verbs: [list], after: 1, optional: true}, \
                startTarget, addNodes: [a], expect: {}]}";
    harness.set("habit", "streams-lists").build()?.assert_passes(&Scenario::parse(file)?);
    let history = std::fs::read_to_string(logs("mutant", "no-streams").join("scenarios/a/history.jsonl")).unwrap();
    assert!(history.contains(r#""status":422"#) && !history.contains("faultHit"), "{history}");
    Ok(())
}

/// The whole sweep for each habit is in `lawful::passes_all_that_it_claims`.
#[rstest]
#[case::plain("", "faults/sweep-serve", "* {refused-4??,killed-*r,killed-before,lands-late+retry-refused-409+rivals}")]
#[case::lagging_standby("", "ha/sweep-standby", "* standby-watch-stalled+stopped+rivals")]
#[case::paced_relist("", "faults/sweep-relist", "*list*#1 *+watch-paced+rivals")]
#[case::debounces("debounces", "faults/sweep-serve", "*patch*#1 watch-paced+node-*ed+rivals")]
#[case::relists_periodically("relists-periodically", "faults/sweep-serve", "* reply-lost+watch-{stalled,cut}+rivals")]
#[case::streams_lists("streams-lists", "faults/sweep-relist", "* {refused-500,refused-500+watch-paced+rivals}")]
#[case::has_long_lease("has-long-lease", "ha/sweep-standby", "*#1 stopped+rivals")]
#[case::limits_its_rate("limits-its-rate", "faults/sweep-serve", "* refused-409+retry-refused-???+rivals")]
fn a_lawful_allocator_passes(#[case] habit: &str, #[case] name: &str, #[case] cases: &str) -> ipamcheck::Result<()> {
    let harness = target("mutant", &format!("swept-{habit}")).set("habit", habit).build()?;
    assert_all_pass(&harness, vec![&story(name, cases)], 1);
    Ok(())
}
