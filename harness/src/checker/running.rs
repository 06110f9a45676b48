//! The checker that takes one record at a time, and weighs all findings at the end.

use std::collections::BTreeSet;

use super::blocks::Blocks;
use super::exits::Exits;
use super::expectations::{Assessor, Shortfall, progress, stretches};
use super::nodes::Nodes;
use super::observations::fitting_uids;
use super::other_nodes::interference;
use super::starts::Starts;
use super::take_over::TakeOver;
use super::{
    ALARM_IN_LOG, Findings, Harm, IN_SERVICE_RANGE, Judgement, NODE_MODIFIED, OVERLAP, RESTLESS, Rerun, Times,
    UNLAWFUL_BLOCK, Verdict, Violation,
};
use crate::model::catalogue::CATALOGUE;
use crate::model::duration::Period;
use crate::model::history::{Delivery, Event, Expectation, Header, Micros, Observation, Record, StallCause};
use crate::model::pool::Pool;
use crate::model::world::{World, cidrs};

/// Stalls of this much, within `NEAR` of a failure, may have changed the story: a Lease ran out, or a hold overran.
const STARVED: Micros = 1_000_000;
const NEAR: Micros = 10_000_000;
const WRONG_BLOCKS: [&str; 3] = [OVERLAP, UNLAWFUL_BLOCK, IN_SERVICE_RANGE];
const LESS_LOAD: &str = "run it again when the machine has less to do";

/// Judges each record in O(log n), apart from expectations.
#[derive(Default)]
pub(crate) struct Checker {
    world: World,
    findings: Findings,
    blocks: Blocks,
    nodes: Nodes,
    exits: Exits,
    starts: Starts,
    is_borrowed: bool,
    has_real_nodes: bool,
    /// The permissions that the target turned out to lack.
    forbidden: BTreeSet<String>,
    /// How others have changed the room in a borrowed cluster's pools.
    interference: Option<String>,
    faults_not_hit: BTreeSet<String>,
    counted: Vec<String>,
    has_patched: bool,
    /// Whether the present step has had a quiet period.
    was_quiet: bool,
    /// How long the cluster or the machine has stalled while a fault that must hit was in force.
    overrun: Micros,
    times: Times,
    /// What leaves a pass unproven. The scenario goes on, since it may still prove a failure.
    doubt: Option<String>,
    /// What leaves a step unproven, so that later ones would mean nothing.
    dead_end: Option<String>,
    /// Why the scenario could not go on, through no fault of the target.
    broken: Option<Judgement>,
    take_over: TakeOver,
    /// The change that the target was right to refuse, with which the scenario ends.
    refusal: Option<String>,
    has_ended: bool,
}

impl Checker {
    pub fn new(header: &Header) -> Self {
        let requirement = header.verifies.first().unwrap_or(&CATALOGUE.expectation.id).clone();
        Self {
            world: World::new(header),
            findings: Findings { requirement, ..Findings::default() },
            blocks: Blocks::new(header),
            nodes: Nodes::new(header),
            is_borrowed: header.borrowed,
            has_real_nodes: header.has_real_nodes,
            take_over: TakeOver::new(header.builds),
            ..Self::default()
        }
    }

    pub fn world(&self) -> &World {
        &self.world
    }

    pub fn observe(&mut self, record: &Record) {
        let (event, change) = (&record.event, self.world.apply(record));
        let (world, change) = (&self.world, change.as_ref());
        self.nodes.observe(event, change, world, &mut self.findings);
        self.blocks.observe(event, change, world, &mut self.findings);
        self.exits.observe(event, world, &mut self.findings);
        self.starts.observe(event, change, world);
        if self.is_borrowed {
            let earlier = self.interference.take().filter(|_| !matches!(event, Event::PoolAdded(_)));
            self.interference = interference(event, change, world).or(earlier);
            if let Some(damage) = self.findings.violations.iter().find(|it| it.requirement == NODE_MODIFIED) {
                self.break_off(Verdict::Inconclusive, format!("someone else interfered: {}", damage.message));
            }
        }
        match event {
            Event::Step { .. } => self.was_quiet = false,
            // Until it has been up, nothing shows that its start fails because of the scenario.
            Event::NextBuild { .. } if self.take_over.is_awaited() => self.findings.is_under_way = false,
            Event::TargetUp { .. } => self.findings.is_under_way = true,
            Event::FaultInjected { name, optional: false, .. } => _ = self.faults_not_hit.insert(name.clone()),
            Event::FaultHit { name, .. } => (self.findings.is_under_way, _) = (true, self.faults_not_hit.remove(name)),
            Event::Quiet { since, awaited, needed, idle } => self.check_quiet(awaited, *since, *needed, *idle),
            Event::Stalled { micros, cause: StallCause::Cluster } if self.world.has_timed_fault() => {
                self.overrun += micros;
                if self.overrun >= STARVED {
                    self.doubt(format!("stalls made a fault last longer than the scenario means it to; {LESS_LOAD}"));
                }
            }
            Event::Forbidden { permission, .. } => _ = self.forbidden.insert(permission.clone()),
            Event::Expected { that, since, limit } => self.check(that, *since, *limit),
            Event::Unmet { message } => {
                self.fail(self.findings.requirement.clone(), Harm::Other, message.clone(), None)
            }
            Event::ChangeRefused { pool, .. } => self.check_refusal(pool, event.to_string()),
            Event::Logged { .. } => self.findings.violate(ALARM_IN_LOG, event.to_string(), &[]),
            Event::Doubt { reason } => self.doubt(reason.clone()),
            Event::WatchGap => self.doubt(format!("{event}, in which an overlap could have hidden; {LESS_LOAD}")),
            Event::Interrupted => self.dead_end = Some(event.to_string()),
            Event::Mistake { reason } => self.blame_scenario(reason),
            Event::Broken { reason } => self.break_off(Verdict::Inconclusive, reason.clone()),
            Event::Unsupported { reason } => self.break_off(Verdict::Unsupported, reason.clone()),
            Event::Inexpressible { reason } => {
                let unsupported = Judgement::of(Verdict::Unsupported, Some(reason.clone()));
                self.broken.get_or_insert(Judgement { inexpressible: true, ..unsupported });
            }
            Event::End => self.has_ended = true,
            _ => {}
        }
        self.take_over.observe(event);
        self.findings.now += 1;
    }

    /// Whether nothing that comes later can make the scenario pass, or is worth waiting for.
    pub fn is_decided(&self) -> bool {
        let Findings { violations, other_allocator, .. } = &self.findings;
        let has_failed = violations.iter().any(|it| !self.has_real_nodes || it.requirement != OVERLAP);
        has_failed || other_allocator.is_some() || self.broken.is_some() || self.dead_end.is_some()
    }

    pub fn is_met(&self, expectation: &Expectation) -> bool {
        self.assess(expectation, 0).is_ok()
    }

    /// Whether more waiting could not change what becomes of it.
    pub fn is_settled(&self, expectation: &Expectation) -> bool {
        matches!(self.assess(expectation, 0), Ok(()) | Err(Shortfall::Wrong(_)))
    }

    /// From when the patience counts, in a wait that began at `since`.
    pub fn last_progress(&self, expectation: &Expectation, since: Micros) -> Micros {
        progress(expectation, since, &self.world).into_iter().fold(since, Micros::max)
    }

    pub fn is_owed_a_restart(&self, replica: usize, code: Option<i32>) -> bool {
        self.exits.is_owed_a_restart(replica, code)
    }

    fn assess(&self, expectation: &Expectation, limit: Micros) -> Result<(), Shortfall> {
        let Self { world, counted, has_patched, .. } = self;
        Assessor { world, limit: Period::of(limit), counted, has_patched: *has_patched }.assess(expectation)
    }

    fn check(&mut self, that: &Expectation, since: Micros, limit: Micros) {
        let stretches = stretches(that, since, &self.world);
        let requirement = match that {
            Expectation::Start { .. } => self.findings.requirement_for_start(),
            Expectation::Seen(Observation::Effort { .. }) => RESTLESS.into(),
            _ => self.findings.requirement.clone(),
        };
        let harm = Harm::of_unmet(that, &self.world);
        // A stall that is found just as the wait ends may take a little off it.
        let had_its_time = stretches.last().is_some_and(|&last| last >= limit - limit / 10);
        match self.assess(that, limit) {
            Ok(()) => self.note_met(that, stretches.into_iter().max().unwrap_or(0)),
            Err(Shortfall::Pending(what)) if !had_its_time => {
                self.dead_end = Some(format!("{what}, but the target did not have all of that time; {LESS_LOAD}"));
            }
            // With nothing in its way, a target must start and serve in its own time, whatever stalled before.
            Err(Shortfall::Pending(what)) if self.is_plain_wait(that) => self.fail(requirement, harm, what, None),
            Err(Shortfall::Pending(what)) => self.fail(requirement, harm, what, Some(since)),
            Err(Shortfall::Wrong(what)) => self.fail(requirement, harm, what, Some(self.world.now)),
            Err(Shortfall::Unproven(why)) => self.dead_end = Some(why),
            Err(Shortfall::Mistake(why)) => self.blame_scenario(&why),
        }
    }

    fn is_plain_wait(&self, that: &Expectation) -> bool {
        use Expectation::*;
        matches!(that, Start { .. } | Served { .. } | ServedIfRoom { .. } | Seen(Observation::Effort { .. }))
            && !self.world.has_active_fault()
            && self.world.replicas.paused().is_empty()
    }

    fn note_met(&mut self, that: &Expectation, took: Micros) {
        let seconds = (took / 1000) as f64 / 1000.0;
        match that {
            Expectation::Start { .. } => self.times.start = self.times.start.max(seconds),
            Expectation::Unserved { .. } | Expectation::Unchanged { .. } | Expectation::Fill { .. } => {
                if !self.was_quiet {
                    self.doubt(format!("step {} relies on a silence that was not waited for", self.world.step));
                } else if !self.is_borrowed && self.world.replicas.are_stopped() {
                    self.doubt(format!("the target was down in step {}; put `startTarget` first", self.world.step));
                }
            }
            // The first lasts as long as the step says, and the others are up to the kubelets.
            Expectation::Requests { .. }
            | Expectation::Seen(Observation::Kubelets { .. } | Observation::PodConnections { .. }) => {}
            _ => self.times.wait = self.times.wait.max(seconds),
        }
        match that {
            Expectation::Seen(Observation::Objects { found, .. }) => self.counted = fitting_uids(found),
            Expectation::Seen(Observation::Admission { is_patch: true, .. }) => self.has_patched = true,
            _ => {}
        }
    }

    fn check_quiet(&mut self, awaited: &[Delivery], since: Micros, needed: Micros, idle: Micros) {
        self.was_quiet = true;
        if let Some(Delivery { replica, resource, .. }) =
            awaited.iter().find(|it| !self.world.replicas.has_been_given(it, since))
        {
            self.doubt(format!(
                "replica {replica} never read the latest {resource}, so its silence proves nothing; \
                 it must watch or list them again within its `patience`"
            ));
        } else if idle < needed {
            self.doubt(format!(
                "the target was idle for only {} of the {} that prove its silence; look for a busy loop in it",
                Period::of(idle),
                Period::of(needed)
            ));
        }
    }

    /// A refusal protects the nodes that hold blocks in the pool's range. With none there, it is only a missing feature.
    fn check_refusal(&mut self, pool: &Pool, refusal: String) {
        // Removing the range's last pool may have taken them off their nodes, while pods still use them.
        let is_in_pool = |block| pool.ranges().any(|range| range.overlaps(block));
        let is_in_use =
            self.world.nodes.all().flat_map(|it| &it.first_blocks).any(|(first, _)| cidrs(first).any(is_in_pool));
        if is_in_use {
            self.refusal = Some(refusal);
        } else {
            let message = format!("{refusal}; no node holds a block there");
            self.fail(self.findings.requirement_for_start(), Harm::NeverServed, message, Some(self.world.now));
        }
    }

    fn fail(&mut self, requirement: String, harm: Harm, message: String, doubtful_at: Option<Micros>) {
        match self.interference.clone() {
            Some(change) => {
                self.break_off(Verdict::Inconclusive, format!("{message}, but {change} meanwhile; run it again"))
            }
            None => self.findings.add(&requirement, harm, message, &[], doubtful_at),
        }
    }

    fn doubt(&mut self, reason: String) {
        self.doubt.get_or_insert(reason);
    }

    fn blame_scenario(&mut self, why: &str) {
        self.dead_end = Some(format!("step {} of the scenario is at fault, not the target: {why}", self.world.step));
    }

    fn break_off(&mut self, verdict: Verdict, reason: String) {
        self.broken.get_or_insert(Judgement::of(verdict, Some(reason)));
    }

    pub(super) fn conclude(mut self) -> Judgement {
        let (times, quickest_start) = (self.times, self.starts.quickest);
        let mut violations = std::mem::take(&mut self.findings.violations);
        let alarms = Vec::from_iter(violations.extract_if(.., |it| it.requirement == ALARM_IN_LOG));
        let starved_near = |at: Micros| self.world.stalls.starved(at.saturating_sub(NEAR), at + NEAR);
        let excused = violations.extract_if(.., |it| it.doubtful_at.is_some_and(|at| starved_near(at) >= STARVED));
        let excused = Vec::from_iter(excused).into_iter().next();
        if self.findings.other_allocator.is_some() {
            violations.clear();
        } else if self.broken.is_some() {
            // A broken cluster can stall or crash a target, but does not excuse a wrong block.
            violations.retain(|each| WRONG_BLOCKS.contains(&&*each.requirement));
        }
        let unproven = |reason, rerun| Judgement { rerun, ..Judgement::of(Verdict::Inconclusive, Some(reason)) };
        let never_hit = self
            .faults_not_hit
            .first()
            .map(|it| format!("the fault `{it}` never hit; aim it at what the target sends"));
        let unfinished = (!self.has_ended).then(|| "the history has no end".to_owned());
        let was_starved = self.world.stalls.starved(0, self.world.now) >= STARVED;
        let mut judgement = if !violations.is_empty() {
            Judgement { violations, ..Judgement::of(Verdict::Failed, None) }
        } else if let Some(reason) = self.findings.other_allocator {
            unproven(reason, None)
        } else if let Some(broken) = self.broken {
            broken
        } else if let Some(violation) = excused {
            let stall = Period::of(violation.doubtful_at.map_or(0, starved_near));
            let reason =
                format!("{}, but the cluster or the machine had stalled for {stall}; {LESS_LOAD}", violation.message);
            unproven(reason, Some(Rerun::Starved))
        } else if let Some(reason) = self.dead_end.or(self.doubt).or(never_hit).or(unfinished) {
            let late = self.starts.late_start().and_then(|it| it.took).map(|took| Rerun::LateStart(Some(took)));
            unproven(reason, late.or(was_starved.then_some(Rerun::Starved)))
        } else if let Some(late) = self.starts.late_start() {
            unproven(late.reason, Some(Rerun::LateStart(late.took)))
        } else {
            Judgement::of(Verdict::Passed, self.refusal)
        };
        name_missing_permissions(&mut judgement, &self.forbidden);
        Judgement { times, quickest_start, ..with_alarms(self.take_over.qualify(judgement, self.world.step), alarms) }
    }
}

/// What is inconclusive stays so. Else a known data race would excuse a scenario that has proved nothing.
fn with_alarms(mut judgement: Judgement, alarms: Vec<Violation>) -> Judgement {
    let Some(first) = alarms.first() else { return judgement };
    if let Some(reason) = judgement.reason.as_mut().filter(|_| judgement.verdict == Verdict::Inconclusive) {
        *reason += &format!("; also, {}", first.message);
        return judgement;
    }
    judgement.violations.extend(alarms);
    Judgement { verdict: Verdict::Failed, reason: None, inexpressible: false, ..judgement }
}

/// They explain what a target has left undone, but are no excuse for a wrong block.
fn name_missing_permissions(judgement: &mut Judgement, forbidden: &BTreeSet<String>) {
    let permissions = Vec::from_iter(forbidden.iter().map(|it| format!("`{it}`"))).join(", ");
    let omissions = judgement.violations.iter_mut().filter(|it| !WRONG_BLOCKS.contains(&&*it.requirement));
    let reason = judgement.reason.as_mut().filter(|_| judgement.verdict == Verdict::Inconclusive);
    for text in omissions.map(|it| &mut it.message).chain(reason).filter(|_| !forbidden.is_empty()) {
        *text += &format!("; the likely cause is that the target's RBAC rules lack {permissions}");
    }
}
