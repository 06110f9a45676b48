//! Steps that work the proxy.

use schemars::JsonSchema;
use serde::Deserialize;

use super::lifecycle::ReplicaRef;
use super::{Fault, StepFamily, one};
use crate::model::duration::Period;
use crate::model::history::Verb;
use crate::spec::scenario::{Checked, Need, Validator};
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
    /// Only requests for the object of this name, whatever they change.
    pub object: Option<String>,
    /// Default: all replicas.
    pub replica: Option<ReplicaRef>,
    /// Default: until healed, but once for `expireWatch`, `silence` and the kills.
    pub times: Option<usize>,
    /// Only requests of these sorts. Default for faults of requests: all writes.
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
    /// How long to wait for an optional fault. Default: until the target is quiet.
    #[serde(rename = "for")]
    pub during: Option<Period>,
}

impl StepFamily for FaultStep {
    fn validate(&self, validator: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::Inject(injection) => check_injection(validator, injection, place),
            Self::AwaitFault(wait) => validator.known("fault", [&wait.name], place),
            Self::Heal(names) => validator.known("fault", names, place),
        }
    }
}

fn check_injection(validator: &mut Validator, injection: &Injection, place: &Node) -> Checked {
    let Injection { name, fault, .. } = injection;
    validator.needs.add(Need::Proxy);
    validator.needs.add_if(injection.resource.as_deref() == Some("pools"), Need::LivePools);
    if !validator.define("fault", name) {
        return Err(place.find(name).problem(format!("fault `{name}` exists already")).help("give it another name"));
    }
    if fault.status().is_some_and(|status| !(400..600).contains(&status)) {
        return Err(Problem::new("that status is no refusal").help("use one from 400 to 599, such as 409 or 500"));
    }
    if injection.node.is_some() && !fault.acts_on_requests() {
        return Err(Problem::new("only faults of writes can be kept to one node").help("remove `node`"));
    }
    if injection.object.is_some() && !fault.acts_on_requests() {
        return Err(Problem::new("only faults of requests can be kept to one object").help("remove `object`"));
    }
    let takes_reads = fault.acts_on_reads() && injection.node.is_none();
    if injection.verbs.iter().any(|verb| !(takes_reads || verb.writes() && fault.acts_on_requests())) {
        let help = "a fault that has `node`, or is about a write's landing, takes verbs that write, and one of watches takes none";
        return Err(Problem::new("this fault cannot act on those verbs").help(help));
    }
    if *fault == Fault::StaleLists && injection.resource.as_deref().is_some_and(|it| it != "nodes") {
        return Err(Problem::new("only lists of nodes can be stale").help("remove `resource`"));
    }
    if injection.times == Some(0) {
        return Err(Problem::new("a fault with `times: 0` can never hit").help("use 1 or more"));
    }
    injection.replica.map_or(Ok(()), |replica| replica.check(validator))
}
