//! Plays a scenario through on paper, to find steps that name what does not exist or that cannot happen.

use std::collections::{BTreeSet, VecDeque};

use super::names::{check_key, check_label, check_name};
use super::needs::Needs;
use super::*;
use crate::target::Feature;
use crate::yaml::{Node, Problem, Problems};

/// Nodes that one scenario may create, and repeats of one update.
const MOST_NODES: usize = 200_000;
pub(crate) const MOST_REPLICAS: usize = 9;

type Checked<T = ()> = Result<T, Problem>;

#[derive(Clone, Default)]
pub(crate) struct Validator {
    roster: Roster,
    pools: Vec<Pool>,
    pool_names: BTreeSet<String>,
    service_cidrs: BTreeSet<String>,
    services: BTreeSet<String>,
    faults: BTreeSet<String>,
    replicas: Option<usize>,
    running: bool,
    counted_objects: bool,
    /// Words in pools and steps that could not be read. They may have defined a name, so its use is no new problem.
    unread_words: BTreeSet<String>,
    needs: Needs,
}

impl Validator {
    pub fn new(replicas: Option<usize>, running: bool) -> Self {
        Self { replicas, running, ..Self::default() }
    }

    pub fn needs(&self) -> &BTreeSet<Need> {
        &self.needs.0
    }

    pub fn into_needs(self) -> BTreeSet<Need> {
        self.needs.0
    }

    /// Another target takes over: it is down, and has no pools.
    pub fn forget_target(&mut self) {
        (self.running, self.pools, self.needs) = Default::default();
    }

    pub fn skip(&mut self, unread: &Node) {
        unread.clone().visit_scalars(&mut |word| self.unread_words.extend(word.text().map(str::to_owned)));
    }

    pub fn replicas(&mut self, place: &Node, problems: &mut Problems) {
        let count = self.replicas.unwrap_or(1);
        self.needs.add_if(count > 1, Need::Feature(Feature::Replicas));
        problems.note(check_replica_count(count, place));
    }

    pub fn service_ranges(&mut self, ranges: &[Cidr], place: &Node, problems: &mut Problems) {
        self.needs.of_service_ranges(ranges);
        problems.note(one_a_family(ranges, place));
    }

    pub fn set_pools(&mut self, pools: &[Pool], place: &Node, problems: &mut Problems) {
        self.pools.clear();
        self.add_pools(pools, place, problems);
    }

    fn add_pools(&mut self, pools: &[Pool], place: &Node, problems: &mut Problems) {
        for pool in pools {
            problems.note(check_name("pool", &pool.name, place));
            let problem = |what: &str| place.find(&pool.name).problem(format!("pool `{}` {what}", pool.name));
            if self.pools.iter().any(|other| other.name == pool.name) {
                problems.push(problem("exists already").help("give it another name"));
            }
            if pool.via_flags && (pool.selector.is_some() || self.pools.iter().any(|other| other.via_flags)) {
                problems.push(problem("cannot be given as flags").help("flags make one pool, with no selector"));
            }
            self.pools.push(pool.clone());
            self.pool_names.insert(pool.name.clone());
        }
        self.needs.of_pools(&self.pools);
    }

    pub fn step(&mut self, step: &Step, place: &Node, problems: &mut Problems) {
        self.needs.of_step(step);
        let checked = match step {
            Step::SetPools(pools) | Step::TryPools(pools) => return self.set_pools(pools, place, problems),
            Step::AddPools(pools) => return self.add_pools(pools, place, problems),
            Step::AddNodes(add) => self.add_nodes(add, place),
            Step::UpdateNodes(update) => self.update_nodes(update, place),
            Step::DeleteNodes(nodes) => self.each_node(nodes, place, Roster::delete),
            Step::FinalizeNodes(nodes) => self.each_node(nodes, place, Roster::finalize),
            Step::Churn(churn) => self.churn(churn, place),
            Step::Expect(expect) => self.expect(expect, place),
            Step::Fill(fill) => self.fill(fill, place),
            Step::DeletePools(names) => {
                let live = self.pools.extract_if(.., |pool| names.contains(&pool.name)).map(|pool| pool.name).collect();
                known("pool", names, &self.pool_names, place).and_then(|()| known("live pool", names, &live, place))
            }
            Step::StripPools(names) => known("pool", names, &self.pool_names, place),
            Step::ExpectPool(expect) => known("pool", [&expect.name], &self.pool_names, place),
            Step::SetServiceRanges(ranges) => one_a_family(ranges, place),
            Step::AddServiceCidrs(objects) => objects.iter().try_for_each(|object| {
                self.service_cidrs.insert(object.name.clone());
                check_name("ServiceCIDR", &object.name, place).and(one_a_family(&object.ranges, place))
            }),
            Step::DeleteServiceCidrs(names) | Step::FinalizeServiceCidrs(names) => {
                known("ServiceCIDR", names, &self.service_cidrs, place)
            }
            Step::StartTarget(_) | Step::RestartTarget | Step::StopTarget | Step::KillTarget => {
                self.running = matches!(step, Step::StartTarget(_) | Step::RestartTarget);
                Ok(())
            }
            Step::StopReplica(replica) | Step::KillReplica(replica) | Step::PauseReplica(replica) => {
                self.must_be_running().and(self.replica(*replica))
            }
            Step::ExpectRequests(_) | Step::DeleteLeaderPod => self.must_be_running(),
            Step::ExpectRealNodes(expect) => known("pool", &expect.from.0, &self.pool_names, place),
            Step::ExpectPodAddresses | Step::ExpectPodsConnect => Ok(()),
            Step::ResumeReplicas | Step::RestartApiServer => Ok(()),
            Step::Inject(injection) => self.inject(injection, place),
            Step::AwaitFault(wait) => known("fault", [&wait.name], &self.faults, place),
            Step::Heal(names) => known("fault", names, &self.faults, place),
            Step::AddServices(services) => services.iter().try_for_each(|service| self.add_service(service, place)),
            Step::FillServices(fill) => known("ServiceCIDR", &fill.from, &self.service_cidrs, place),
            Step::DeleteServices(names) => {
                let checked = known("Service", names, &self.services, place);
                self.services.retain(|name| !names.contains(name));
                checked
            }
            Step::ExpectIpAddresses | Step::ExpectDefaultServiceCidr => Ok(()),
            Step::Apply(apply) => match apply.object_ref() {
                Some(object) => api_version_given(object.api_version.as_deref(), &object.kind),
                None => Err(Problem::new("the object has no kind or name").help("give it `kind` and `metadata.name`")),
            },
            Step::Patch(patch) => api_version_given(patch.api_version.as_deref(), &patch.kind),
            Step::Delete(object) => api_version_given(object.api_version.as_deref(), &object.kind),
            Step::ExpectObjects(expect) => self.expect_objects(expect),
        };
        if let Err(problem) = checked {
            let about = problem.message.strip_prefix("unknown ").and_then(|rest| rest.split('`').nth(1));
            if !about.is_some_and(|name| self.unread_words.contains(name)) {
                problems.push(problem.at(place.at));
            }
        }
    }

    fn select(&self, patterns: Option<&[String]>, place: &Node) -> Checked<Vec<String>> {
        for pattern in patterns.unwrap_or_default() {
            let alone = Some(std::slice::from_ref(pattern));
            self.roster.select(alone).map_err(|problem| problem.at(place.find(pattern).at))?;
        }
        self.roster.select(patterns)
    }

    fn each_node(&mut self, patterns: &[String], place: &Node, change: impl Fn(&mut Roster, &str)) -> Checked {
        self.select(Some(patterns), place)?.iter().for_each(|name| change(&mut self.roster, name));
        Ok(())
    }

    fn add_nodes(&mut self, add: &AddNodes, place: &Node) -> Checked {
        if add.names.is_empty() == add.count.is_none() || (add.prefix.is_some() && add.count.is_none()) {
            return Err(Problem::new("it is unclear which nodes to add").help("give `names`, or `count` and `prefix`"));
        }
        self.within_limit(add.count.unwrap_or(add.names.len()))?;
        let mut checked = check_blocks(&add.blocks, place);
        for name in self.roster.names_for(add) {
            if self.roster.get(&name).is_some() {
                let help = "delete it first, and finalize it if it has finalizers";
                checked =
                    checked.and(Err(place.find(&name).problem(format!("node `{name}` exists already")).help(help)));
            }
            checked = checked.and_then(|()| check_name("node", &name, place));
            self.roster.add(&name, add);
        }
        add.labels.iter().try_for_each(|(key, value)| check_label(key, value, place))?;
        add.finalizers.iter().try_for_each(|finalizer| check_key("finalizer", finalizer, place))?;
        checked
    }

    fn update_nodes(&mut self, update: &UpdateNodes, place: &Node) -> Checked {
        if !(1..=MOST_NODES).contains(&update.times) {
            return Err(Problem::new("`times` is out of range").help(format!("use 1 to {MOST_NODES}")));
        }
        self.each_node(&update.nodes, place, |roster, name| roster.relabel(name, &update.labels))?;
        let mut labels = update.labels.iter();
        labels.try_for_each(|(key, value)| check_label(key, value.as_deref().unwrap_or_default(), place))?;
        check_blocks(&update.blocks, place)
    }

    fn churn(&mut self, churn: &Churn, place: &Node) -> Checked {
        self.must_be_running()?;
        let mut nodes = VecDeque::from(self.select(churn.nodes.as_deref(), place)?);
        if !(1..=nodes.len()).contains(&churn.batch) || churn.rounds == 0 {
            let help = format!("use one round or more, and a `batch` from 1 to {}, the number of nodes", nodes.len());
            return Err(Problem::new("this churn cannot be done").help(help));
        }
        let count = churn.batch.saturating_mul(churn.rounds);
        self.within_limit(count)?;
        let add = AddNodes::numbered(CHURN_PREFIX, count, Default::default());
        for name in self.roster.names_for(&add) {
            self.roster.add(&name, &add);
            nodes.push_back(name);
        }
        nodes.drain(..count).for_each(|name| self.roster.delete(&name));
        Ok(())
    }

    fn expect(&self, expect: &Expect, place: &Node) -> Checked {
        let count = self.select(expect.nodes.as_deref(), place)?.len();
        known("pool", &expect.from.0, &self.pool_names, place)?;
        let served = expect.is == NodeCondition::Served;
        if !served && (!expect.from.0.is_empty() || expect.host_bits.is_some()) {
            return Err(Problem::new("`from` and `hostBits` are for served nodes").help("use a step of its own"));
        }
        if expect.at_least.is_some_and(|least| !served || !(1..=count).contains(&least)) {
            return Err(Problem::new("`atLeast` cannot be met").help(format!("expect 1 to {count} served nodes")));
        }
        if (served || expect.is == NodeCondition::ServedIfRoom) && expect.during.is_some() {
            return Err(Problem::new("`for` does not go with served nodes").help("add `is: unserved` or `unchanged`"));
        }
        Ok(())
    }

    fn fill(&mut self, fill: &Fill, place: &Node) -> Checked {
        if fill.computed && fill.served.is_some() {
            return Err(Problem::new("the count is both given and computed").help("remove `served` or `computed`"));
        }
        self.add_nodes(&AddNodes::numbered(FILL_PREFIX, fill.served.unwrap_or(1), fill.labels.clone()), place)?;
        known("pool", &fill.from.0, &self.pool_names, place).and(self.must_be_running())
    }

    fn inject(&mut self, injection: &Injection, place: &Node) -> Checked {
        let Injection { name, fault, .. } = injection;
        if !self.faults.insert(name.clone()) {
            return Err(place
                .find(name)
                .problem(format!("fault `{name}` exists already"))
                .help("give it another name"));
        }
        if matches!(fault, Fault::Refuse(status) if !(400..600).contains(status)) {
            return Err(Problem::new("that status is no refusal").help("use one from 400 to 599, such as 409 or 500"));
        }
        if injection.node.is_some() && !fault.acts_on_writes() {
            return Err(Problem::new("only faults of writes can be kept to one node").help("remove `node`"));
        }
        if injection.times == Some(0) {
            return Err(Problem::new("a fault with `times: 0` can never hit").help("use 1 or more"));
        }
        injection.replica.map_or(Ok(()), |replica| self.replica(replica))
    }

    fn add_service(&mut self, NewService { name, addresses, from, refused }: &NewService, place: &Node) -> Checked {
        if self.services.contains(name) {
            return Err(place.find(name).problem(format!("Service `{name}` exists already")).help("delete it first"));
        }
        self.services.extend((!refused).then(|| name.clone()));
        check_name("Service", name, place)?;
        one_a_family(&Vec::from_iter(addresses.iter().copied().map(Cidr::from)), place)?;
        known("ServiceCIDR", from, &self.service_cidrs, place)
    }

    fn expect_objects(&mut self, expect: &ExpectObjects) -> Checked {
        let counted_before = std::mem::replace(&mut self.counted_objects, true);
        if expect.unchanged && !counted_before {
            return Err(
                Problem::new("`unchanged` has nothing to compare with").help("put an `expectObjects` before it")
            );
        }
        if expect.live.is_none() && expect.terminating.is_none() && !expect.unchanged {
            return Err(Problem::new("this step expects nothing").help("give `live`, `terminating` or `unchanged`"));
        }
        expect.name.as_deref().map(glob).transpose()?;
        api_version_given(expect.api_version.as_deref(), &expect.kind)
    }

    fn replica(&self, replica: ReplicaRef) -> Checked {
        let needed = match replica {
            ReplicaRef::Leader => 1,
            ReplicaRef::Standby => 2,
            ReplicaRef::Number(number) => number.saturating_add(1),
        };
        if needed > self.replicas.unwrap_or(1) {
            return Err(Problem::new("there is no such replica").help(format!("set `replicas: {needed}`")));
        }
        Ok(())
    }

    fn must_be_running(&self) -> Checked {
        if self.running { Ok(()) } else { Err(Problem::new("the target is down here").help("put `startTarget` first")) }
    }

    fn within_limit(&self, more: usize) -> Checked {
        if self.roster.added().saturating_add(more) > MOST_NODES {
            return Err(Problem::new(format!("a scenario may create at most {MOST_NODES} nodes")).help("use fewer"));
        }
        Ok(())
    }
}

pub(crate) fn check_replica_count(count: usize, place: &Node) -> Checked {
    if (1..=MOST_REPLICAS).contains(&count) {
        return Ok(());
    }
    Err(place.problem(format!("{count} replicas cannot be run")).help(format!("use 1 to {MOST_REPLICAS}")))
}

fn known<'a>(
    sort: &str,
    names: impl IntoIterator<Item = &'a String>,
    defined: &BTreeSet<String>,
    place: &Node,
) -> Checked {
    match names.into_iter().find(|name| !defined.contains(*name)) {
        Some(name) => Err(Problem::unknown(sort, name, defined.iter().map(String::as_str)).at(place.find(name).at)),
        None => Ok(()),
    }
}

fn check_blocks(blocks: &[String], place: &Node) -> Checked {
    let read = |text: &String| {
        let malformed =
            || place.find(text).problem(format!("{text:?} is not a CIDR")).help("write it like 10.60.1.0/24");
        Cidr::lenient(text).map(|block| block.cidr).ok_or_else(malformed)
    };
    one_a_family(&blocks.iter().map(read).collect::<Checked<Vec<_>>>()?, place)
}

fn one_a_family(ranges: &[Cidr], place: &Node) -> Checked {
    match ranges {
        [] | [_] => Ok(()),
        [first, second] if first.family() != second.family() => Ok(()),
        _ => Err(place.problem("two of these ranges are of one family").help("give at most one IPv4 and one IPv6")),
    }
}

fn api_version_given(api_version: Option<&str>, kind: &str) -> Checked {
    if api_version.is_none() && kind != CLUSTER_CIDR {
        return Err(
            Problem::new(format!("`kind: {kind}` has no `apiVersion`")).help("add it, such as `apiVersion: v1`")
        );
    }
    Ok(())
}
