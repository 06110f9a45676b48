//! Steps that work the proxy.

use kube::api::ListParams;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use super::lifecycle::{ReplicaRef, resolve};
use super::{StepFamily, one};
use crate::cluster::api::{self, ApiContext};
use crate::model::duration::Period;
use crate::model::history::Verb;
use crate::runner::proxy::{Fault, Rule};
use crate::runner::{Played, ScenarioRun, Stop};
use crate::spec::scenario::{Checked, Need, Needs, Validator};
use crate::spec::yaml::{Node, Problem, Problems};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum FaultStep {
    /// Makes the proxy misbehave.
    Inject(Injection),
    /// Waits until a fault has hit.
    AwaitFault(AwaitFault),
    /// Ends faults.
    Heal(Vec<String>),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Injection {
    /// How `awaitFault` and `heal` refer to it.
    pub name: String,
    pub fault: Fault,
    /// A resource's plural name, `pools` for the target's pool objects, or `blocks` for those that hold its blocks. Default: `nodes`.
    pub resource: Option<String>,
    /// Only writes that give this node a block.
    pub node: Option<String>,
    /// Only writes to the object of this name, whatever they change.
    pub object: Option<String>,
    /// Default: all replicas.
    pub replica: Option<ReplicaRef>,
    /// Default: until healed, but once for `expireWatch`.
    pub times: Option<usize>,
    /// Only requests of these sorts. Default for `refuse`: all writes.
    #[serde(default)]
    pub verbs: Vec<Verb>,
    /// Lets this many pass first.
    #[serde(default)]
    pub after: usize,
    /// A lawful target may never meet it, which then leaves no doubt.
    #[serde(default)]
    pub optional: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AwaitFault {
    pub name: String,
    #[serde(default = "one")]
    pub hits: usize,
}

impl StepFamily for FaultStep {
    fn needs(&self, needs: &mut Needs) {
        match self {
            Self::Inject(injection) => {
                needs.add(Need::Proxy);
                needs.add_if(injection.resource.as_deref() == Some("pools"), Need::LivePools);
            }
            Self::AwaitFault(_) | Self::Heal(_) => {}
        }
    }

    fn validate(&self, paper: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::Inject(injection) => check_injection(paper, injection, place),
            Self::AwaitFault(wait) => paper.known("fault", [&wait.name], place),
            Self::Heal(names) => paper.known("fault", names, place),
        }
    }

    async fn play(&self, run: &mut ScenarioRun) -> Played {
        match self {
            Self::Inject(injection) => inject(run, injection).await,
            Self::AwaitFault(wait) => await_fault(run, wait).await,
            Self::Heal(names) => heal(run, names).await,
        }
    }
}

fn check_injection(paper: &mut Validator, injection: &Injection, place: &Node) -> Checked {
    let Injection { name, fault, .. } = injection;
    if !paper.define("fault", name) {
        return Err(place.find(name).problem(format!("fault `{name}` exists already")).help("give it another name"));
    }
    if fault.status().is_some_and(|status| !(400..600).contains(&status)) {
        return Err(Problem::new("that status is no refusal").help("use one from 400 to 599, such as 409 or 500"));
    }
    if injection.node.is_some() && !fault.acts_on_writes() {
        return Err(Problem::new("only faults of writes can be kept to one node").help("remove `node`"));
    }
    if injection.object.is_some() && !fault.acts_on_writes() {
        return Err(Problem::new("only faults of writes can be kept to one object").help("remove `object`"));
    }
    let refuses_reads = matches!(fault, Fault::Refuse(_)) && injection.node.is_none() && injection.object.is_none();
    if injection.verbs.iter().any(|verb| !(refuses_reads || verb.writes() && fault.acts_on_writes())) {
        let help = "faults of writes take verbs that write, and `refuse` without `node` or `object` takes any";
        return Err(Problem::new("this fault cannot act on those verbs").help(help));
    }
    if *fault == Fault::StaleLists && injection.resource.as_deref().is_some_and(|it| it != "nodes") {
        return Err(Problem::new("only lists of nodes can be stale").help("remove `resource`"));
    }
    if injection.times == Some(0) {
        return Err(Problem::new("a fault with `times: 0` can never hit").help("use 1 or more"));
    }
    injection.replica.map_or(Ok(()), |replica| replica.check(paper))
}

async fn inject(run: &ScenarioRun, injection: &Injection) -> Played {
    let Injection { name, fault, resource, node, object, replica, times, verbs, after, optional } = injection.clone();
    let resource = match resource.as_deref() {
        Some("pools") => run.pool_state.resource().unwrap_or_default(),
        Some("blocks") => run.observer.block_objects().next().map_or("nodes".into(), api::resource_of),
        _ => resource.unwrap_or_else(|| "nodes".into()),
    };
    let replica = match replica {
        Some(replica) => Some(resolve(run, replica).await?),
        None => None,
    };
    let times = times.or((fault == Fault::ExpireWatch).then_some(1));
    let mut version = String::new();
    if fault == Fault::StaleLists {
        let list = run.prepared.discovery.nodes().list_metadata(&ListParams::default().limit(1)).await;
        version = list.api("list the nodes")?.metadata.resource_version.unwrap_or_default();
    }
    run.proxy.inject(Rule { name, fault, resource, node, object, replica, verbs, after, times, optional, version });
    Ok(())
}

async fn await_fault(run: &ScenarioRun, AwaitFault { name, hits }: &AwaitFault) -> Played {
    let hit = async {
        tokio::select! {
            () = run.proxy.until(|state| state.hits(name) >= *hits) => {}
            () = out_of_reach(run, name) => {}
        }
    };
    if timeout(run.config.patience, hit).await.is_err() {
        let (seen, waited) = (run.proxy.read(|state| state.hits(name)), Period(run.config.patience));
        // A target that was hit and never came back has given up. One that was never hit has not been tested.
        return Err(match seen {
            0 => Stop::Doubt(format!("the fault `{name}` never hit, in {waited}")),
            _ => Stop::Unmet(format!(
                "the target met the fault `{name}` {seen} of {hits} times, and then stopped trying for {waited}"
            )),
        });
    }
    // A write whose reply is to be lost counts as a hit before it lands.
    run.catch_up().await
}

/// Resolves once the target has had its chance to meet a fault that it need not, or cannot, meet now.
async fn out_of_reach(run: &ScenarioRun, name: &str) {
    let running = run.replicas.running();
    run.proxy
        .until(|state| {
            let has_started = running.iter().any(|&replica| state.follows(replica, "nodes"));
            state.is_behind_held_write(name) || (state.is_optional(name) && has_started)
        })
        .await;
    run.stay_quiet().await;
}

async fn heal(run: &mut ScenarioRun, names: &[String]) -> Played {
    for name in names {
        run.cluster_does("answer a write that was held", run.proxy.heal(name)).await?;
    }
    run.settle().await;
    run.catch_up().await
}
