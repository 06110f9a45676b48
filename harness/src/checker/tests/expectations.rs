//! Expectations on written histories: what it takes to meet one, and whom a miss is charged to.

use super::*;
use crate::checker::Verdict::{Failed, Inconclusive, Passed};
use crate::model::history::{Delivery, EndpointAnswer, Expectation, Observation, StallCause, StartSign};

impl Story {
    /// The target is up, gets `warm_up` seconds, and is known to start at once.
    fn up(self, warm_up: u64) -> Self {
        let up = Event::TargetUp { warm_up: warm_up * SECOND, declared: false, measured_here: false };
        self.then(Event::RefusalAllowed(false)).replica(&[Started, Ready]).then(up).after(warm_up)
    }

    /// A wait of `limit` seconds ends, having begun `waited` seconds ago.
    fn waits(self, waited: u64, limit: u64, that: Expectation) -> Self {
        let since = self.now;
        self.after(waited).then(Event::Expected { that, since, limit: limit * SECOND })
    }

    fn stalls_in(mut self, seconds: u64) -> Self {
        let event = Event::Stalled { micros: seconds * SECOND, cause: StallCause::Cluster };
        self.records.push(Record { micros: self.now + seconds * SECOND, event });
        self
    }

    /// A quiet period that needs the nodes up to version 7, of which the target was given `version`.
    fn quiet(self, version: u64, idle: Micros) -> Self {
        let nodes = |version| Delivery { replica: 0, resource: "nodes".into(), version };
        self.then(Event::Delivered(nodes(version))).then(Event::Quiet {
            since: 0,
            awaited: vec![nodes(7)],
            needed: SECOND,
            idle,
        })
    }

    fn sends(self, replica: usize, resource: &str, name: &str) -> Self {
        let (id, name) = (self.records.len() as u64, Some(name.into()));
        let request = Event::Request { id, replica, verb: Verb::Update, resource: resource.into(), name };
        self.then(request).then(Event::Response { id, status: Some(200) })
    }

    fn fault(self) -> Self {
        self.then(Event::FaultInjected { name: "held".into(), effect: String::new(), optional: false })
            .then(Event::FaultHit { name: "held".into(), request: None })
    }

    fn sees(self, seen: Observation) -> Self {
        self.waits(0, 0, Expectation::Seen(seen))
    }
}

fn running() -> Story {
    story().up(0).served("a", "10.0.1.0/24")
}

/// Node b waits, and the pool is full.
fn full() -> Story {
    story().up(0).served("a", "10.0.1.0/24").preset("all", "10.0.0.0/16").add("b")
}

/// In a pool of two blocks, node b has gone and c waits. Node a may have several.
fn freed() -> Story {
    let story = Story { block_use: BlockUse { several_blocks: true, ..BlockUse::default() }, ..Story::default() };
    let story = story.pool(json!({"name": "main", "ipv4": "10.0.0.0/23", "hostBits": 8})).up(0);
    story.served("a", "10.0.0.0/24").served("b", "10.0.1.0/24").delete("b").add("c")
}

fn served(name: &str) -> Expectation {
    Expectation::Served { nodes: strings(&[name]), at_least: 1 }
}

fn unserved(names: &[&str]) -> Expectation {
    Expectation::Unserved { nodes: strings(names), probes: Vec::new() }
}

fn no_list() -> Expectation {
    Expectation::Start { missing: Some(StartSign::NodeList) }
}

fn at_most_one_request() -> Expectation {
    Expectation::Requests { before: 0, at_most: 1, of_agents: false }
}

fn answer(status: u16, body: &[&str]) -> Observation {
    let wanted = EndpointAnswer { status: 200, lines: strings(&["up 1"]), mentions: strings(&["waiting"]) };
    Observation::Endpoint { path: "/".into(), wanted, answer: Ok((status, strings(body))) }
}

fn addresses(of_services: &[&str], of_records: &[&str]) -> Observation {
    let pairs = |names: &[&str]| names.iter().map(|name| ("10.0.0.1".into(), name.to_string())).collect();
    Observation::IpAddresses { of_services: pairs(of_services), of_records: pairs(of_records) }
}

fn pods_at(addresses: [&str; 2]) -> Observation {
    Observation::AddressHolders {
        pods: addresses.iter().map(|it| it.parse().unwrap()).zip(strings(&["x", "y"])).collect(),
    }
}

fn forbidden() -> Event {
    Event::Forbidden { id: 1, permission: "patch nodes".into() }
}

fn connections(exit_code: Option<i64>) -> Observation {
    Observation::PodConnections { node: "a".into(), urls: Vec::new(), exit_code }
}

#[rstest]
#[case::silence(full().quiet(7, SECOND).waits(0, 0, unserved(&["b"])), Passed, "")]
#[case::only_a_bookmark(full().quiet(6, SECOND).waits(0, 0, unserved(&["b"])), Inconclusive, "never read the latest nodes")]
#[case::never_idle(full().quiet(7, 0).waits(0, 0, unserved(&["b"])), Inconclusive, "busy loop")]
#[case::no_quiet(full().waits(0, 0, unserved(&["b"])), Inconclusive, "not waited for")]
#[case::target_down(full().replica(&[Stopping]).exits(0).quiet(7, SECOND).waits(0, 0, unserved(&["b"])), Inconclusive, "was down")]
#[case::no_node(full().quiet(7, SECOND).waits(0, 0, unserved(&[])), Inconclusive, "no node to check")]
#[case::no_room(full().waits(60, 60, served("b")), Inconclusive, "scenario is at fault")]
#[case::freed_block_taken_as_a_second(freed().gets("a", "10.0.1.0/24").waits(60, 60, served("c")), Passed, "")]
#[case::freed_block_unused(freed().waits(60, 60, served("c")), Failed, "CORE-01")]
#[case::never_served(running().add("b").waits(60, 60, served("b")), Failed, "CORE-01: 0 of 1 nodes")]
#[case::stall_in_the_wait(running().add("b").stalls_in(25).waits(60, 60, served("b")), Inconclusive, "all of that time")]
#[case::time_made_up(running().add("b").stalls_in(25).waits(85, 60, served("b")), Failed, "CORE-01")]
#[case::hold_overrun(running().fault().add("b").stalls_in(5).waits(65, 60, served("b")), Inconclusive, "stalled for 5 s")]
#[case::pass_after_an_overrun(running().fault().stalls_in(2), Inconclusive, "last longer")]
#[case::exit_in_a_stall(running().exits(1).stalls_in(3), Inconclusive, "stalled for 3 s")]
#[case::exit_long_after_a_stall(running().stalls_in(3).after(60).exits(1), Failed, "INV-04")]
#[case::overlap_in_a_stall(running().served("b", "10.0.1.0/24").stalls_in(3), Failed, "INV-01")]
#[case::no_list(story().replica(&[Started]).waits(20, 20, no_list()), Failed, "START: ")]
#[case::refusal(story().then(Event::RefusalAllowed(false)).replica(&[Started]).exits(2), Failed, "START: the target did not start")]
#[case::refusal_of_a_restart(running().replica(&[Stopping]).exits(0).replica(&[Started]).exits(2), Failed, "CORE-01")]
#[case::late_refusal(running().replica(&[Stopping]).exits(0).up(9).then(Event::RefusalAllowed(true)).exits(1), Passed, "")]
#[case::late_allocator(story().up(0).add("a").after(10).gets("a", "10.0.0.0/24"), Inconclusive, "10 s later")]
#[case::late_after_a_restart(running().replica(&[Stopping]).exits(0).up(0).add("b").after(10).gets("b", "10.0.0.0/24"), Inconclusive, "10 s later")]
#[case::waited_for(story().up(12).served("a", "10.0.0.0/24"), Passed, "")]
#[case::served_only_after_the_silence(story().up(0).after(12).served("a", "10.0.0.0/24"), Inconclusive, "none soon enough")]
#[case::quick_elsewhere(story().up(0).then(Event::QuickestStart(SECOND / 10)), Passed, "")]
#[case::agents_requests(running().sends(1, "nodes", "a").sends(1, "nodes", "a").waits(0, 2, at_most_one_request()), Passed, "")]
#[case::own_requests(running().sends(0, "nodes", "a").sends(0, "nodes", "a").waits(0, 2, at_most_one_request()), Failed, "more than 1")]
#[case::answer(running().sees(answer(200, &["up 1", "waiting 2"])), Passed, "")]
#[case::status(running().sees(answer(503, &["waiting 2"])), Failed, r#"answers 503 and not 200: "waiting 2""#)]
#[case::text(running().sees(answer(200, &["up 1"])), Failed, r#"does not mention "waiting""#)]
#[case::line(running().sees(answer(200, &["up 10", "waiting 2"])), Failed, r#"has no line "up 1", but "up 10""#)]
#[case::pods_apart(running().sees(pods_at(["10.0.1.2", "10.0.1.3"])), Passed, "")]
#[case::pods_share(running().sees(pods_at(["10.0.1.2", "10.0.1.2"])), Failed, "pods x and y both have 10.0.1.2")]
#[case::forbidden(running().add("b").then(forbidden()).waits(60, 60, served("b")), Failed, "RBAC rules lack `patch nodes`")]
#[case::forbidden_in_vain(running().then(forbidden()), Passed, "")]
#[case::paired(running().sees(addresses(&["a"], &["a"])), Passed, "")]
#[case::shared(running().sees(addresses(&["a", "b"], &[])), Failed, "Services a and b both have")]
#[case::unrecorded(running().sees(addresses(&["a"], &[])), Failed, "there is no IPAddress")]
#[case::wrong_parent(running().sees(addresses(&["a"], &["b"])), Failed, "names Service b")]
#[case::slow_client(running().sees(connections(None)), Inconclusive, "still trying")]
#[case::failed_client(running().sees(connections(Some(1))), Failed, "has not reached")]
fn each_verdict_has_its_evidence(#[case] story: Story, #[case] verdict: Verdict, #[case] words: &str) {
    let judgement = story.judged();
    let violation = judgement.violations.first().map(|it| format!("{}: {}", it.requirement, it.message));
    let told = violation.or(judgement.reason).unwrap_or_default();
    assert!(judgement.verdict == verdict && told.contains(words), "{}: {told}", judgement.verdict);
}

#[rstest]
#[case::own_leases_only(&[(0, "own-0"), (1, "own-1")], None)]
#[case::one_election(&[(0, "own-0"), (0, "lock"), (1, "own-1")], Some(0))]
#[case::taken_over(&[(0, "lock"), (1, "own-1"), (1, "lock"), (0, "own-0")], Some(1))]
fn a_lease_that_each_replica_has_elects_nobody(#[case] writes: &[(usize, &str)], #[case] leader: Option<usize>) {
    let two = story().replica(&[Started]).then(Event::Replica { replica: 1, change: Started });
    let history = writes.iter().fold(two, |story, (replica, lease)| story.sends(*replica, "leases", lease)).history();
    let mut checker = Checker::new(&history.header);
    history.records.iter().for_each(|record| checker.observe(record));
    assert_eq!(checker.world().replicas.leader(), leader);
}

#[test]
fn the_time_that_the_target_took_leaves_out_stalls() {
    let story = running().add("b").stalls_in(30);
    let (since, that) = (story.now, served("b"));
    let story = story.after(200).gets("b", "10.0.2.0/24").then(Event::Expected { that, since, limit: 999 * SECOND });
    assert_eq!(story.judged().times.wait, 170.0);
}
