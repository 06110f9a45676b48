//! Steps that change what the target may hand out.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::StepFamily;
use super::lifecycle::{await_ready, launch, stop_replicas};
use crate::cluster::api::{self, ApiContext};
use crate::model::cidr::Cidr;
use crate::model::error::Error;
use crate::model::history::Event;
use crate::model::pool::Pool;
use crate::runner::pool_state::Change;
use crate::runner::replicas::Configuration;
use crate::runner::{Played, ScenarioRun, Stop};
use crate::spec::scenario::{Checked, Need, Needs, OWN_FINALIZER, Validator, one_a_family};
use crate::spec::yaml::{Node, Problems};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum PoolStep {
    /// Replaces all pools: live where the target can, else by a restart.
    SetPools(Vec<Pool>),
    /// Like `setPools`, but a plain refusal ends the scenario as passed.
    TryPools(Vec<Pool>),
    /// Creates pool objects.
    AddPools(Vec<Pool>),
    /// Deletes pool objects.
    DeletePools(Vec<String>),
    /// Removes every finalizer from deleted pools.
    StripPools(Vec<String>),
    /// Checks a pool's object.
    ExpectPool(ExpectPool),
    /// Changes the Service ranges that the target is configured with.
    SetServiceRanges(Vec<Cidr>),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExpectPool {
    pub name: String,
    pub is: PoolCondition,
    /// Exactly the finalizers that it ends up with.
    pub finalizers: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename = "PoolState", rename_all = "camelCase")]
pub(crate) enum PoolCondition {
    Protected,
    Terminating,
    Gone,
}

impl StepFamily for PoolStep {
    fn needs(&self, needs: &mut Needs) {
        match self {
            // The validator adds the needs of whichever pools are then in force.
            Self::SetPools(_) | Self::TryPools(_) => {}
            Self::AddPools(_) | Self::DeletePools(_) | Self::StripPools(_) => needs.add(Need::LivePools),
            Self::ExpectPool(expect) => {
                needs.add(Need::LivePools);
                needs.of_finalizers(expect.finalizers.as_deref().unwrap_or_default());
            }
            Self::SetServiceRanges(ranges) => needs.of_service_ranges(ranges),
        }
    }

    fn validate(&self, paper: &mut Validator, place: &Node, problems: &mut Problems) -> Checked {
        match self {
            Self::SetPools(pools) | Self::TryPools(pools) => paper.set_pools(pools, place, problems),
            Self::AddPools(pools) => paper.add_pools(pools, place, problems),
            Self::DeletePools(names) => paper.remove_pools(names, place)?,
            Self::StripPools(names) => paper.known("pool", names, place)?,
            Self::ExpectPool(expect) => paper.known("pool", [&expect.name], place)?,
            Self::SetServiceRanges(ranges) => one_a_family(ranges, place)?,
        }
        Ok(())
    }

    async fn play(&self, run: &mut ScenarioRun) -> Played {
        match self {
            Self::SetPools(pools) => set_pools(run, pools.clone(), false).await,
            Self::TryPools(pools) => set_pools(run, pools.clone(), true).await,
            Self::AddPools(pools) => set_pools(run, [run.pool_state.pools(), pools].concat(), false).await,
            Self::DeletePools(names) => {
                let rest = run.pool_state.pools().iter().filter(|pool| !names.contains(&pool.name));
                set_pools(run, rest.cloned().collect(), false).await
            }
            Self::StripPools(names) => strip_pools(run, names).await,
            Self::ExpectPool(expect) => expect_pool(run, expect).await,
            Self::SetServiceRanges(ranges) => {
                reconfigure(run, run.pool_state.pools().to_vec(), ranges.clone(), false).await
            }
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
        stop_replicas(run, &run.replicas.running(), false).await?;
    }
    run.pool_state.unsettled.get_or_insert_default();
    for range in old_ranges.iter().filter(|range| !ranges.contains(range)) {
        run.recorder.record(Event::ServiceRangeRemoved { name: range.to_string() });
    }
    for &range in ranges.iter().filter(|range| !old_ranges.contains(range)) {
        run.recorder.record(Event::ServiceRangeAdded { name: range.to_string(), range });
    }
    for (name, pool) in removed {
        run.recorder.record(Event::PoolRemoved { name });
        withdraw(run, &pool).await?;
    }
    for pool in &added {
        offer(run, pool, may_refuse).await?;
    }
    run.settle().await;
    if restart {
        launch(run, may_refuse).await?;
        match await_ready(run).await {
            Err(Stop::Exited) if may_refuse => return Err(Stop::Decided),
            ready => ready?,
        }
        run.replicas.insist();
    }
    Ok(())
}

async fn withdraw(run: &mut ScenarioRun, pool: &Pool) -> Played {
    if let Some(objects) = run.pool_state.objects.clone().filter(|_| !pool.via_flags) {
        run.expect_delivery(&api::resource_of(&objects));
        api::delete(&objects, &pool.name).await?;
    }
    Ok(())
}

async fn offer(run: &mut ScenarioRun, pool: &Pool, may_refuse: bool) -> Played {
    run.recorder.record(Event::PoolAdded(pool.clone()));
    let object = run.config.target.pool_object(&run.pool_state.for_target(pool))?.filter(|_| !pool.via_flags);
    let Some((mut object, objects)) = object.zip(run.pool_state.objects.clone()) else { return Ok(()) };
    if !pool.finalizers.is_empty() {
        object["metadata"]["finalizers"] = json!(spell_out(run, &pool.finalizers));
    }
    run.expect_delivery(&api::resource_of(&objects));
    run.made.note_object(&objects, api::name_of(&object));
    let applied = api::apply(&objects, &object).await;
    match applied.as_ref().err().and_then(api::invalid) {
        Some(_) if may_refuse => Err(Stop::Decided),
        Some(why) => Err(Stop::Unmet(format!("pool {pool} was refused: {why}"))),
        None => Ok(applied.map(drop).api(format_args!("create pool {}", pool.name))?),
    }
}

fn spell_out(run: &ScenarioRun, finalizers: &[String]) -> Vec<String> {
    let own = run.config.target.file.pool_finalizer.as_ref();
    finalizers.iter().map(|each| own.filter(|_| each == OWN_FINALIZER).unwrap_or(each).clone()).collect()
}

async fn strip_pools(run: &mut ScenarioRun, names: &[String]) -> Played {
    run.expect_delivery(&run.pool_state.resource().unwrap_or_default());
    for name in names {
        let (objects, name) = run.pool_state.object(name)?;
        api::strip_finalizers(objects, name).await?;
    }
    run.settle().await;
    Ok(())
}

async fn expect_pool(run: &ScenarioRun, expect: &ExpectPool) -> Played {
    let (name, (objects, alias)) = (&expect.name, run.pool_state.object(&expect.name)?);
    let read = || async {
        let object = objects.get_opt(alias).await.api(format_args!("read pool {name}"))?;
        Ok::<_, Error>(
            object.map(|it| (it.metadata.deletion_timestamp.is_some(), it.metadata.finalizers.unwrap_or_default())),
        )
    };
    if let Some(wanted) = &expect.finalizers {
        let wanted = spell_out(run, wanted);
        run.eventually(objects, || async {
            // A pool that is gone cannot come back, and the check below says so at once.
            let found = read().await?.map(|(_, found)| found);
            let differ =
                |found: &Vec<String>| found.len() != wanted.len() || !wanted.iter().all(|it| found.contains(it));
            Ok(found.filter(differ).map(|found| format!("pool {name} has the finalizers {found:?}, not {wanted:?}")))
        })
        .await?;
    }
    if expect.is == PoolCondition::Gone {
        let lingering = |(_, finalizers)| format!("pool {name} is still there, with the finalizers {finalizers:?}");
        return run.eventually(objects, || async { Ok(read().await?.map(lingering)) }).await;
    }
    if expect.is == PoolCondition::Terminating {
        run.stay_quiet().await;
    }
    match (expect.is, read().await?) {
        (_, None) => Err(Stop::Unmet(format!("pool {name} is gone, but should have stayed"))),
        (PoolCondition::Terminating, Some((false, _))) => Err(Stop::Unmet(format!("pool {name} is not terminating"))),
        (_, Some((_, finalizers))) if finalizers.is_empty() => {
            Err(Stop::Unmet(format!("pool {name} has no finalizer")))
        }
        _ => Ok(()),
    }
}
