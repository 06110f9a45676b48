//! Steps that change what the target may hand out.

use std::time::Duration;

use serde_json::{Value, json};

use super::nodes::add_nodes;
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
        let mut is_gone = true;
        for part in run.config.target.parts_of(&pool) {
            match withdraw(run, &part).await? {
                Ok(was_last) => is_gone &= was_last,
                Err(reason) => {
                    let pool = Pool { name, ..pool };
                    run.recorder.record(Event::PoolAdded(pool.clone()));
                    return end_at_refusal(run, pool, reason).await;
                }
            }
        }
        if is_gone {
            run.pool_state.pass_on_name(&name, pool.name);
        }
    }
    for pool in &added {
        run.recorder.record(Event::PoolAdded(pool.clone()));
        for (index, part) in run.config.target.parts_of(&run.pool_state.for_target(pool)).iter().enumerate() {
            if let Some(reason) = offer(run, part, may_refuse).await? {
                // Once a part of it is there, the target may serve from that.
                if index == 0 {
                    run.recorder.record(Event::PoolRemoved { name: pool.name.clone() });
                }
                return if may_refuse { Err(Stop::Ended) } else { end_at_refusal(run, pool.clone(), reason).await };
            }
        }
    }
    run.settle().await?;
    if restart { run.start_target(true, may_refuse).await } else { Ok(()) }
}

/// The later steps count on the change. One more node shows whether the target still keeps to the pools that it has.
async fn end_at_refusal(run: &mut ScenarioRun, pool: Pool, reason: String) -> Played {
    run.recorder.record(Event::ChangeRefused { pool, reason });
    if run.recorder.ask(Checker::is_decided) {
        return Err(Stop::Ended);
    }
    run.settle().await?;
    if run.replicas.running().is_empty() {
        run.start_target(true, true).await?;
    }
    let probe = add_nodes(run, &AddNodes::numbered("after-refusal", 1, Default::default())).await?;
    run.is_any_served_after_quiet(&probe, Duration::ZERO).await?;
    Err(Stop::Ended)
}

/// Tells whether it had an object, which is gone, or else why the target's command refused.
async fn withdraw(run: &mut ScenarioRun, pool: &Pool) -> Played<Result<bool, String>> {
    let Some((object, objects)) = object_of(run, pool)? else { return Ok(Ok(false)) };
    let (config, name) = (run.config.clone(), api::name_of(&object));
    let Some(tool) = &config.target.file.pool_command else { return Ok(Ok(!api::delete(&objects, name).await?)) };
    if let Some(reason) = run.run_pool_command(tool, &tool.delete, pool).await? {
        return Ok(Err(reason));
    }
    match objects.get_opt(name).await.api(format_args!("read pool {name}"))? {
        Some(left) if left.metadata.deletion_timestamp.is_none() => Err(did_nothing("delete", name)),
        left => Ok(Ok(left.is_none())),
    }
}

/// Tells why the target's command refused it, if it did.
async fn offer(run: &mut ScenarioRun, pool: &Pool, may_refuse: bool) -> Played<Option<String>> {
    let Some((mut object, objects)) = object_of(run, pool)? else { return Ok(None) };
    let (config, name) = (run.config.clone(), api::name_of(&object).to_owned());
    run.made.note_object(&objects, &name);
    if let Some(tool) = &config.target.file.pool_command {
        let refusal = run.run_pool_command(tool, &tool.create, pool).await?;
        let exists = objects.get_opt(&name).await.api(format_args!("read pool {name}"))?.is_some();
        return if refusal.is_none() && !exists { Err(did_nothing("create", &name)) } else { Ok(refusal) };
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

fn did_nothing(verb: &str, name: &str) -> Stop {
    let error =
        Error::environment(format!("the target's `poolCommand` succeeded, but did not {verb} the object {name}"));
    error.help("give `poolObject` the kind and the name that the command uses").into()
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
