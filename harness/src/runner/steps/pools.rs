//! Steps that change what the target may hand out.

use std::time::Duration;

use serde_json::{Value, json};

use super::expect::add_until_full;
use crate::checker::Checker;
use crate::cluster::api::{self, ApiContext, Objects};
use crate::model::cidr::Cidr;
use crate::model::error::Error;
use crate::model::history::{Event, Expectation, Observation, PoolCondition};
use crate::model::pool::Pool;
use crate::runner::pool_state::Change;
use crate::runner::replicas::Configuration;
use crate::runner::{Played, ScenarioRun, Stop};
use crate::spec::scenario::OWN_FINALIZER;
use crate::spec::scenario::steps::{AddNodes, ExpectPool, PoolStep};

pub(super) async fn play(run: &mut ScenarioRun, step: &PoolStep) -> Played {
    match step {
        PoolStep::SetPools(pools) => set_pools(run, pools.clone(), false).await,
        PoolStep::TryPools(pools) => set_pools(run, pools.clone(), true).await,
        PoolStep::AddPools(pools) => set_pools(run, [run.pool_state.pools(), pools].concat(), false).await,
        PoolStep::DeletePools(names) => {
            let rest = run.pool_state.pools().iter().filter(|pool| !names.contains(&pool.name));
            set_pools(run, rest.cloned().collect(), false).await
        }
        PoolStep::StripPools(names) => strip_pools(run, names).await,
        PoolStep::ExpectPool(expect) => expect_pool(run, expect).await,
        PoolStep::SetServiceRanges(ranges) => {
            reconfigure(run, run.pool_state.pools().to_vec(), ranges.clone(), false).await
        }
    }
}

async fn set_pools(run: &mut ScenarioRun, pools: Vec<Pool>, may_refuse: bool) -> Played {
    reconfigure(run, pools, run.pool_state.service_ranges().to_vec(), may_refuse).await
}

/// Moves to these pools and ranges: by objects where the target takes them, and by a restart if its flags change.
pub(in crate::runner) async fn reconfigure(
    run: &mut ScenarioRun,
    pools: Vec<Pool>,
    ranges: Vec<Cidr>,
    may_refuse: bool,
) -> Played {
    let mut so_far = run.pool_state.pools().to_vec();
    let Change { removed, added, old_ranges } = run.pool_state.move_to(pools, ranges.clone());
    let configuration = Configuration { pools: &run.pool_state.in_force(), service_ranges: &ranges };
    let restart = run.replicas.need_restart_for(configuration)?;
    if restart {
        run.stop_replicas(&run.replicas.running(), false).await?;
    }
    run.pool_state.unsettled.insert("flags".into());
    for range in old_ranges.iter().filter(|range| !ranges.contains(range)) {
        run.recorder.record(Event::ServiceRangeRemoved { name: range.to_string() });
    }
    for &range in ranges.iter().filter(|range| !old_ranges.contains(range)) {
        run.recorder.record(Event::ServiceRangeAdded { name: range.to_string(), range });
    }
    for (name, pool) in removed {
        run.recorder.record(Event::PoolRemoved { name: name.clone() });
        so_far.retain(|it| it.name != name);
        let mut is_gone = true;
        for (index, part) in run.config.target.parts_of(&pool).into_iter().enumerate() {
            match withdraw(run, &part).await? {
                Ok(was_last) => is_gone &= was_last,
                Err(reason) => {
                    let left = Pool { name, ..if index == 0 { pool } else { part.clone() } };
                    return end_at_refusal(run, so_far, Some(left), Event::ChangeRefused { pool: part, reason }).await;
                }
            }
        }
        if is_gone {
            run.pool_state.pass_on_name(&name, pool.name);
        }
    }
    for pool in added {
        run.recorder.record(Event::PoolAdded(pool.clone()));
        let mut made = None;
        for part in run.config.target.parts_of(&run.pool_state.for_target(&pool)) {
            match offer(run, &part, may_refuse).await? {
                None => made = Some(Pool { name: pool.name.clone(), ..part }),
                Some(_) if may_refuse => return Err(Stop::Ended),
                Some(reason) => {
                    run.recorder.record(Event::PoolRemoved { name: pool.name });
                    return end_at_refusal(run, so_far, made, Event::ChangeRefused { pool: part, reason }).await;
                }
            }
        }
        so_far.push(pool);
    }
    run.settle().await?;
    if restart { run.start_target(true, may_refuse).await } else { Ok(()) }
}

/// The later steps count on the change. One more node shows whether the target still works with the `others` of its
/// pools, and with what is `left` of the one that was to change.
async fn end_at_refusal(run: &mut ScenarioRun, others: Vec<Pool>, left: Option<Pool>, refusal: Event) -> Played {
    left.iter().for_each(|pool| run.recorder.record(Event::PoolAdded(pool.clone())));
    run.pool_state.stay_at(others.into_iter().chain(left).collect());
    run.recorder.record(refusal);
    if run.recorder.ask(Checker::is_decided) {
        return Err(Stop::Ended);
    }
    run.settle().await?;
    if run.replicas.running().is_empty() {
        run.start_target(true, true).await?;
    }
    add_until_full(run, &AddNodes::numbered("after-refusal", 1, Default::default()), 1, true).await?;
    Err(Stop::Ended)
}

/// Tells whether it had an object, which is gone, or else why the target's command refused.
async fn withdraw(run: &mut ScenarioRun, pool: &Pool) -> Played<Result<bool, String>> {
    let Some((object, objects)) = object_of(run, pool)? else { return Ok(Ok(false)) };
    let (config, name) = (run.config.clone(), api::name_of(&object));
    let Some(tool) = &config.target.file.pool_command else { return Ok(Ok(!api::delete(&objects, name).await?)) };
    let refusal = run.run_pool_command(tool, &tool.delete, pool).await?;
    let left = objects.get_opt(name).await.api(format_args!("read pool {name}"))?;
    let is_deleted = left.as_ref().is_none_or(|it| it.metadata.deletion_timestamp.is_some());
    check_effect("delete", name, is_deleted, refusal.is_some())?;
    Ok(refusal.map_or(Ok(left.is_none()), Err))
}

/// Tells why the target's command refused it, if it did.
async fn offer(run: &mut ScenarioRun, pool: &Pool, may_refuse: bool) -> Played<Option<String>> {
    let Some((mut object, objects)) = object_of(run, pool)? else { return Ok(None) };
    let (config, name) = (run.config.clone(), api::name_of(&object).to_owned());
    run.made.note_object(&objects, &name);
    if let Some(tool) = &config.target.file.pool_command {
        let refusal = run.run_pool_command(tool, &tool.create, pool).await?;
        let exists = objects.get_opt(&name).await.api(format_args!("read pool {name}"))?.is_some();
        return check_effect("create", &name, exists, refusal.is_some()).map(|()| refusal);
    }
    if !pool.finalizers.is_empty() {
        object["metadata"]["finalizers"] = json!(spell_out(run, &pool.finalizers));
    }
    let applied = api::apply(&objects, &object).await;
    match applied.as_ref().err().and_then(api::invalid) {
        Some(_) if may_refuse => Err(Stop::Ended),
        Some(why) => {
            let (what, refusal) = (format!("pool {pool}"), Some(why.into()));
            let seen =
                Observation::Admission { what, must_refuse: false, refusal, is_up_to_target: true, is_patch: false };
            run.check(Expectation::Seen(seen)).map(|()| None)
        }
        None => Ok(applied.map(|_| None).api(format_args!("create pool {name}"))?),
    }
}

/// The object of a pool that is about to change, and where it lives.
fn object_of(run: &mut ScenarioRun, pool: &Pool) -> Played<Option<(Value, Objects)>> {
    let found = run.config.target.pool_object(pool)?.zip(run.pool_state.objects.clone()).filter(|_| !pool.via_flags);
    run.pool_state.unsettled.extend(found.as_ref().map(|(_, objects)| api::resource_of(objects)));
    Ok(found)
}

fn check_effect(verb: &str, name: &str, has_effect: bool, has_refused: bool) -> Played {
    if has_effect != has_refused {
        return Ok(());
    }
    let what = if has_refused { "refused, but did" } else { "succeeded, but did not" };
    let error = Error::environment(format!("the target's `poolCommand` {what} {verb} the object {name}"));
    Err(error.help("give `poolObject` the kind and the name that the command uses").into())
}

fn spell_out(run: &ScenarioRun, finalizers: &[String]) -> Vec<String> {
    let own = run.config.target.file.pool_finalizer.as_ref();
    finalizers.iter().map(|each| own.filter(|_| each == OWN_FINALIZER).unwrap_or(each).clone()).collect()
}

async fn strip_pools(run: &mut ScenarioRun, names: &[String]) -> Played {
    run.pool_state.unsettled.extend(run.pool_state.resource());
    for name in names {
        let (objects, name) = run.pool_state.object(name)?;
        api::strip_finalizers(objects, name).await?;
    }
    run.settle().await
}

async fn expect_pool(run: &ScenarioRun, ExpectPool { name, is, finalizers }: &ExpectPool) -> Played {
    let (name, object, is) = (name.clone(), run.pool_state.object(name)?.1.to_owned(), *is);
    run.catch_up().await?;
    if let Some(finalizers) = finalizers.as_ref().map(|it| spell_out(run, it)) {
        run.expect(Expectation::PoolFinalizers { name: name.clone(), object: object.clone(), finalizers }).await?;
    }
    if is == PoolCondition::Terminating {
        run.stay_quiet(Duration::ZERO).await?;
        run.catch_up().await?;
    }
    run.expect(Expectation::Pool { name, object, is }).await
}
