//! Steps that change what the target may hand out.

use std::time::Duration;

use serde_json::json;

use crate::cluster::api::{self, ApiContext};
use crate::model::cidr::Cidr;
use crate::model::history::{Event, Expectation, Observation, PoolCondition};
use crate::model::pool::Pool;
use crate::runner::pool_state::Change;
use crate::runner::replicas::Configuration;
use crate::runner::{Played, ScenarioRun, Stop};
use crate::spec::scenario::OWN_FINALIZER;
use crate::spec::scenario::steps::{ExpectPool, PoolStep};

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
        if withdraw(run, &pool).await? {
            run.pool_state.pass_on_name(&name, pool.name);
        }
    }
    for pool in &added {
        offer(run, pool, may_refuse).await?;
    }
    run.settle().await?;
    if restart { run.start_target(true, may_refuse).await } else { Ok(()) }
}

/// Tells whether it had an object, which is gone.
async fn withdraw(run: &mut ScenarioRun, pool: &Pool) -> Played<bool> {
    let Some(objects) = run.pool_state.objects.clone().filter(|_| !pool.via_flags) else { return Ok(false) };
    run.pool_state.unsettled.insert(api::resource_of(&objects));
    Ok(!api::delete(&objects, &pool.name).await?)
}

async fn offer(run: &mut ScenarioRun, pool: &Pool, may_refuse: bool) -> Played {
    run.recorder.record(Event::PoolAdded(pool.clone()));
    let object = run.config.target.pool_object(&run.pool_state.for_target(pool))?.filter(|_| !pool.via_flags);
    let Some((mut object, objects)) = object.zip(run.pool_state.objects.clone()) else { return Ok(()) };
    if !pool.finalizers.is_empty() {
        object["metadata"]["finalizers"] = json!(spell_out(run, &pool.finalizers));
    }
    run.pool_state.unsettled.insert(api::resource_of(&objects));
    run.made.note_object(&objects, api::name_of(&object));
    let applied = api::apply(&objects, &object).await;
    match applied.as_ref().err().and_then(api::invalid) {
        Some(_) if may_refuse => Err(Stop::Ended),
        Some(why) => {
            let (what, refusal) = (format!("pool {pool}"), Some(why.into()));
            run.check(Expectation::Seen(Observation::Admission {
                what,
                must_refuse: false,
                refusal,
                is_up_to_target: true,
                is_patch: false,
            }))
        }
        None => Ok(applied.map(drop).api(format_args!("create pool {}", pool.name))?),
    }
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
