//! Puts faults at each point of the target's own run of a story, alone and combined. docs/sweep.md explains it.
//!
//! ```text
//! story ─▶ points ─▶ plan ─▶ staging ─▶ trial ─▶ shrink ─▶ findings
//!                      ▲        ▲
//!                      dimensions
//! ```

pub(crate) mod dimensions;
mod findings;
mod plan;
pub(crate) mod point;
pub(crate) mod staging;
mod story;
mod summary;
#[cfg(test)]
mod tests;
pub(crate) mod trial;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use dimensions::{Values, are_fair};
use findings::Failure;
use futures::{StreamExt, TryStreamExt, stream};
use plan::{Case, Plan};
use point::Point;
use staging::{Stage, witness};
use story::Story;
use tokio::sync::OnceCell;
use trial::{Symptom, Trial};

use crate::checker::{Outcome, Times, Verdict};
use crate::model::error::{Context, Result};
use crate::model::history::Event;
use crate::runner::{RunConfig, run_scenario};
use crate::spec::scenario::steps::Sweep;
use crate::spec::scenario::{Scenario, glob};

/// What the names of a case's faults begin with.
const PREFIX: &str = "sweep";

/// Plays a scenario or, if it is a story, sweeps it. An error means that no cluster could be had.
pub(crate) async fn run(config: &Arc<RunConfig>, scenario: &Scenario, on_step: impl Fn(&str)) -> Result<Outcome> {
    let Some((marker, sweep)) = scenario.sweep().filter(|_| config.why_unsupported(scenario).is_none()) else {
        return run_scenario(config, scenario, on_step).await;
    };
    let (began, story) = (Instant::now(), Story::new(scenario, marker, config.target.file.pool_object.is_some()));
    let lesson = story.lesson()?;
    let learn = || Trial::run(config, &lesson, |step| on_step(&format!("learning: {step}")));
    let lessons = <[Trial; 2]>::from(futures::try_join!(learn(), learn())?);
    // A data race shows by chance, and hides nothing. A pass with a reason has ended at a refusal, before the points.
    let is_whole = |it: &Trial| it.symptom() == Some(Symptom::Alarm) || (it.passed() && it.outcome.reason.is_none());
    if let Some(trial) = lessons.iter().filter(|it| !is_whole(it)).min_by_key(|it| (it.passed(), it.outcome.verdict)) {
        let outcome = trial.keep(&config.out, format!("scenarios/{}", scenario.name))?;
        return Ok(Outcome { description: scenario.description.clone(), digest: scenario.digest.clone(), ..outcome });
    }
    let pools = config.health.pool_resource.get().map(String::as_str);
    let [ours, theirs] = [0, 1].map(|it| lessons[it].history().map(|history| point::learn(&story, &history, pools)));
    let mut points = Point::in_both(ours?, &theirs?);
    points.retain(|point| is_chosen(sweep, point, pools));

    let sweeper = Sweeper { config, story, points, pools, on_step: &on_step, results: RefCell::default() };
    let (points, is_deep) = (sweeper.points.clone(), config.is_deep);
    let strength = 1 + usize::from(sweep.pairs) + usize::from(is_deep);
    // Triples take seconds to cover, and the scenarios that share this task would stall meanwhile.
    let planning = tokio::task::spawn_blocking(move || Plan::new(&points, strength, is_deep));
    let mut plan = planning.await.cannot("plan the sweep")?;
    if let Some(Ok(chosen)) = sweep.cases.as_deref().map(glob) {
        plan.retain(|case| chosen.is_match(case.name(&sweeper.points)));
    }
    let left_out = config.sample.map_or(0, |count| plan.sample(count));
    let failures = sweeper.sweep(&plan).await?;
    let mut outcome = sweeper.sum_up(&plan, left_out, &failures, &lessons)?;
    outcome.seconds = began.elapsed().as_millis() as f64 / 1000.0;
    Ok(outcome)
}

fn is_chosen(sweep: &Sweep, point: &Point, pools: Option<&str>) -> bool {
    let names_it = |resource: &String| match resource.as_str() {
        "pools" => pools == Some(&point.resource),
        "blocks" => point.gives_block,
        other => other == point.resource,
    };
    sweep.resources.is_empty() || sweep.resources.iter().any(names_it)
}

struct Sweeper<'a> {
    config: &'a RunConfig,
    story: Story,
    points: Vec<Point>,
    pools: Option<&'a str>,
    on_step: &'a dyn Fn(&str),
    /// No case runs twice, however many failures shrink to it.
    results: RefCell<BTreeMap<Case, Rc<OnceCell<Rc<Tried>>>>>,
}

/// What came of a case.
#[derive(Default)]
struct Tried {
    /// The values that came about, unless the target never came to the point or cannot be put through the case.
    hit: Option<Values>,
    times: Times,
    /// Kept unless it passed.
    trial: Option<Trial>,
}

impl Tried {
    fn symptom(&self) -> Option<Symptom> {
        self.trial.as_ref()?.symptom()
    }
}

impl Sweeper<'_> {
    async fn sweep(&self, plan: &Plan) -> Result<Vec<Failure>> {
        let waves = async {
            let mut failures = Vec::new();
            for wave in &plan.waves {
                let more = self.wave(wave, &failures).await?;
                failures.extend(more);
            }
            Ok(failures)
        };
        let slow = stream::iter(&plan.slow).map(|case| self.try_case(case)).buffer_unordered(self.config.jobs.count());
        let (mut failures, _): (Vec<_>, Vec<_>) = futures::try_join!(waves, slow.try_collect())?;
        failures.extend(self.wave(&plan.slow, &failures).await?);
        Ok(failures)
    }

    /// Its failures, shrunk, in an order that does not depend on timing.
    async fn wave(&self, cases: &[Case], earlier: &[Failure]) -> Result<Vec<Failure>> {
        let is_new = |case: &&Case| !earlier.iter().any(|failure| case.includes(&failure.case, &self.points));
        let shrunk = stream::iter(cases.iter().filter(is_new)).map(|case| self.shrink(case));
        let mut failures: Vec<_> = shrunk.buffer_unordered(self.config.jobs.count()).try_collect().await?;
        failures.sort();
        Ok(failures.into_iter().flatten().collect())
    }

    async fn shrink(&self, case: &Case) -> Result<Option<Failure>> {
        let symptom = self.try_case(case).await?.symptom().filter(|&it| it != Symptom::Alarm);
        let Some(symptom) = symptom else { return Ok(None) };
        let mut case = case.clone();
        'smaller: loop {
            for simpler in case.simpler().into_iter().filter(|it| are_fair(&self.points[it.point], &it.values)) {
                if self.try_case(&simpler).await?.symptom() == Some(symptom) {
                    case = simpler;
                    continue 'smaller;
                }
            }
            return Ok(Some(Failure { symptom, case }));
        }
    }

    async fn try_case(&self, case: &Case) -> Result<Rc<Tried>> {
        let result = self.results.borrow_mut().entry(case.clone()).or_default().clone();
        result.get_or_try_init(async || self.play(case).await.map(Rc::new)).await.cloned()
    }

    async fn play(&self, case: &Case) -> Result<Tried> {
        let has_failed = || self.results.borrow().values().any(|it| it.get().is_some_and(|it| it.symptom().is_some()));
        // A failure that is known does not fail the run, so the other cases must still be tried.
        let may_stop = self.config.stops_at_failure && self.config.known_failures.count() == 0;
        if self.config.interrupt.is_cancelled() || (may_stop && has_failed()) {
            return Ok(Tried::default());
        }
        // A story of the user's may have deleted or finalized the node that a value is about.
        let Ok(scenario) = Scenario::generated(&self.file("case", case)) else { return Ok(Tried::default()) };
        let name = format!("case {}, {}", self.results.borrow().len(), case.name(&self.points));
        let trial = Trial::run(self.config, &scenario, |_| (self.on_step)(&name)).await?;
        if trial.outcome.folder.is_none() || trial.outcome.verdict == Verdict::Unsupported {
            return Ok(Tried::default());
        }
        let records = trial.history()?.records;
        let was_hit = |word: &str| {
            records
                .iter()
                .any(|it| matches!(&it.event, Event::FaultHit { name, .. } if *name == format!("{PREFIX}-{word}")))
        };
        let came_about = case.values.iter().copied().filter(|&value| witness(value).is_none_or(was_hit));
        let hit = (was_hit("gate") || was_hit("request")).then(|| came_about.collect());
        Ok(Tried { hit, times: trial.outcome.times, trial: Some(trial).filter(|it| !it.passed()) })
    }

    fn file(&self, name: &str, case: &Case) -> String {
        let point = &self.points[case.point];
        let stage =
            Stage { point, pools: self.pools, quiet: self.config.target.file.quiet(), prefix: PREFIX, meanwhile: &[] };
        let staging = stage.stage(&case.values);
        let description = format!("A case of {}, at {}.", self.story.scenario.name, case.name(&self.points));
        self.story.file(name, &description, &self.story.steps_around(point.beat, &staging.before, &staging.after))
    }
}
