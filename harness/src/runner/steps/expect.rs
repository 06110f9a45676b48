//! Steps that expect something of the target.

use std::time::{Duration, Instant};

use kube::api::ListParams;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::StepFamily;
use super::blame::{blame_for_serving, blame_for_waiting};
use super::nodes::{AddNodes, add_nodes, check_added, delete_nodes, prompt_node, select};
use super::room::{await_served_if_room, fill_room, has_own_capacity, those_it_holds_for};
use crate::cluster::api::ApiContext;
use crate::model::cidr::Cidr;
use crate::model::duration::Period;
use crate::model::pool::Pool;
use crate::model::selector::Labels;
use crate::runner::observer::View;
use crate::runner::{Played, ScenarioRun, Stop};
use crate::spec::scenario::{CAME_WHILE_DOWN, Checked, Need, Needs, Validator};
use crate::spec::target::Feature;
use crate::spec::yaml::{Node, Problem, Problems};

/// How far past the expected count a fill goes, to let an overlap show and to tell the real count.
const MOST_EXTRA: usize = 32;
/// Where a fill with no expected count gives up.
pub(super) const LARGEST_FILL: usize = 4096;
pub(super) const FILL_PREFIX: &str = "fill";
const MOST_NAMED: usize = 5;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum ExpectStep {
    /// Waits until nodes are served, or shows that they are not.
    Expect(Expect),
    /// Adds nodes until one stays unserved.
    Fill(Fill),
    /// Bounds the target's requests over a time.
    ExpectRequests(ExpectRequests),
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Expect {
    /// Default: all that are not being deleted.
    pub nodes: Option<Vec<String>>,
    pub is: NodeCondition,
    /// Any this many of them will do.
    pub at_least: Option<usize>,
    pub from: PoolNames,
    pub host_bits: Option<u8>,
    /// The least time for which they must stay unserved or unchanged.
    #[serde(rename = "for")]
    pub during: Option<Period>,
    /// Each must get an Event.
    pub event: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum NodeCondition {
    #[default]
    Served,
    /// Served, unless no pool has room for it.
    ServedIfRoom,
    Unserved,
    Unchanged,
}

/// One pool's name, or a list of them.
#[derive(Clone, Debug, Default, JsonSchema)]
pub(crate) struct PoolNames(#[schemars(extend("type" = ["string", "array"]))] pub Vec<String>);

impl<'de> Deserialize<'de> for PoolNames {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = |value: Value| match value {
            Value::String(name) => Ok(name),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => Err(de::Error::custom("expected a pool's name\ngive one name, or a list of them")),
        };
        match Value::deserialize(deserializer)? {
            Value::Array(names) => names.into_iter().map(name).collect::<Result<_, _>>().map(Self),
            single => Ok(Self(vec![name(single)?])),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Fill {
    /// How many more nodes fit.
    pub served: Option<usize>,
    /// In place of `served`: work out what fits from the blocks that are held.
    pub computed: bool,
    pub from: PoolNames,
    pub labels: Labels,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ExpectRequests {
    #[serde(rename = "for")]
    pub during: Period,
    pub at_most: u64,
}

impl StepFamily for ExpectStep {
    fn needs(&self, needs: &mut Needs) {
        match self {
            Self::Expect(_) | Self::Fill(_) => {}
            Self::ExpectRequests(_) => needs.add(Need::Proxy),
        }
    }

    fn validate(&self, paper: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::Expect(expect) => check_expect(paper, expect, place),
            Self::Fill(fill) => check_fill(paper, fill, place),
            Self::ExpectRequests(_) => paper.must_be_running(),
        }
    }

    async fn play(&self, run: &mut ScenarioRun) -> Played {
        match self {
            Self::Expect(step) => expect(run, step).await,
            Self::Fill(step) => fill(run, step).await,
            Self::ExpectRequests(step) => expect_requests(run, step).await,
        }
    }
}

fn check_expect(paper: &Validator, expect: &Expect, place: &Node) -> Checked {
    let names = paper.select(expect.nodes.as_deref(), place)?;
    let count = names.len();
    paper.known("pool", &expect.from.0, place)?;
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
    if served
        && expect.at_least.is_none()
        && let Some(name) = names.iter().find(|it| paper.has(CAME_WHILE_DOWN, it))
    {
        let message = format!("the target has been down since node `{name}` was added");
        return Err(Problem::new(message).help("put `startTarget` first"));
    }
    Ok(())
}

fn check_fill(paper: &mut Validator, fill: &Fill, place: &Node) -> Checked {
    super::background::check_no_churn(paper)?;
    if fill.computed && fill.served.is_some() {
        return Err(Problem::new("the count is both given and computed").help("remove `served` or `computed`"));
    }
    let room = paper.room_left();
    paper.is_open_ended |= fill.served.is_none();
    check_added(paper, &AddNodes::numbered(FILL_PREFIX, fill.served.unwrap_or(1), fill.labels.clone()), place)?;
    paper.known("pool", &fill.from.0, place).and(paper.must_be_running())?;
    match fill.served.zip(room) {
        Some((count, room)) if !room.contains(&(count as u128)) => {
            let fit = (count as u128).clamp(*room.start(), *room.end());
            let problem =
                place.field("fill").field("served").problem(format!("the pool has room for {fit} here, not {count}"));
            Err(problem.help(format!("write `served: {fit}`, or change the pool")))
        }
        _ => Ok(()),
    }
}

async fn expect(run: &mut ScenarioRun, expect: &Expect) -> Played {
    let mut names = select(run, expect.nodes.as_deref())?;
    if let Some(count) = expect.at_least {
        names = first_served(run, &names, count).await?;
    }
    if has_own_capacity(run) {
        names = those_it_holds_for(run, names, expect.is).await?;
    }
    let least = expect.during.map_or(Duration::ZERO, |period| period.0);
    match expect.is {
        NodeCondition::Served => {
            await_served(run, &names).await?;
            check_blocks(run, &names, &expect.from.0, expect.host_bits)?;
        }
        NodeCondition::ServedIfRoom => await_served_if_room(run, &names).await?,
        NodeCondition::Unserved => expect_unserved(run, &names, least).await?,
        NodeCondition::Unchanged => expect_unchanged(run, &names, least).await?,
    }
    if expect.event {
        for name in &names {
            await_event(run, name).await?;
        }
    }
    Ok(())
}

/// Those of these nodes that are served, once there are `count` of them.
async fn first_served(run: &ScenarioRun, names: &[String], count: usize) -> Played<Vec<String>> {
    let served = |view: &View| Vec::from_iter(names.iter().filter(|name| !view.blocks(name).is_empty()).cloned());
    let _ = timeout(run.config.patience, run.observer.until(|view| served(view).len() >= count)).await;
    Some(run.observer.read(served)).filter(|served| served.len() >= count).ok_or_else(|| {
        let (waited, seen) = (Period(run.config.patience), describe(run, names));
        Stop::Unmet(format!("fewer than {count} of these nodes were served within {waited}; last seen: {seen}"))
    })
}

pub(super) async fn await_served(run: &mut ScenarioRun, names: &[String]) -> Played {
    wait_for_blocks(run, names).await?;
    run.observer.read(|view| run.pace.note_served(view, names));
    Ok(())
}

async fn wait_for_blocks(run: &ScenarioRun, names: &[String]) -> Played {
    let health = &run.config.health;
    let mut done = 0;
    let mut all_served = std::pin::pin!(run.observer.until(|view| {
        done += names[done..].iter().take_while(|name| !view.blocks(name).is_empty()).count();
        done == names.len()
    }));
    let (began, first_wait) = (Instant::now(), run.config.first_node_patience());
    let (mut waited, mut served) = (first_wait, timeout(first_wait, &mut all_served).await.is_ok());
    if run.observer.read(|view| view.nodes.keys().any(|name| !view.blocks(name).is_empty() && run.pace.came_bare(name)))
    {
        health.has_served.set();
    }
    let is_lifeless = !served && !health.has_served.get() && run.is_plain();
    // Patience counts from the last node served, so that a crowd is no harder on a rate limit than one node.
    while !served && !is_lifeless {
        waited = run.config.patience;
        let last_served = run.observer.read(|view| names.iter().filter_map(|name| view.served_at(name)).max());
        let Some(left) = waited.checked_sub(last_served.unwrap_or(began).max(began).elapsed()) else { break };
        served = timeout(left, &mut all_served).await.is_ok();
    }
    if !served {
        blame_for_waiting(run, names)?;
        if is_lifeless {
            health.note_lifeless(&run.scenario.name);
        }
        let (waiting, holding): (Vec<_>, Vec<_>) =
            run.observer.read(|view| names.iter().cloned().partition(|name| view.blocks(name).is_empty()));
        return Err(Stop::Unmet(format!(
            "{} of {} nodes were served within {}; last seen: {}{}",
            holding.len(),
            names.len(),
            Period(waited),
            describe(run, &[waiting, holding].concat()),
            if is_lifeless { " (a target that is only slow can raise `patience`)" } else { "" },
        )));
    }
    Ok(())
}

fn describe(run: &ScenarioRun, names: &[String]) -> String {
    let mut parts: Vec<String> = run.observer.read(|view| {
        let state =
            |name: &String| view.nodes.get(name).map_or(format!("node {name} is gone"), |it| it.state.to_string());
        names.iter().take(MOST_NAMED).map(state).collect()
    });
    parts.extend((names.len() > MOST_NAMED).then(|| format!("and {} more", names.len() - MOST_NAMED)));
    parts.join(", ")
}

pub(super) fn check_blocks(run: &ScenarioRun, names: &[String], from: &[String], host_bits: Option<u8>) -> Played {
    let pools: Vec<_> = from.iter().filter_map(|name| run.pool_state.latest(name)).collect();
    for name in names {
        let read = |texts: &[String]| texts.iter().filter_map(|text| Cidr::lenient(text)).map(|it| it.cidr).collect();
        let blocks: Vec<Cidr> = run.observer.read(|view| read(view.blocks(name)));
        let is_source = |pool: &&Pool| match run.config.target.file.has(Feature::SeveralBlocks) {
            true => !blocks.is_empty() && blocks.iter().all(|&block| pool.yields(block)),
            false => pool.yields_exactly(&blocks),
        };
        let wanted = if !pools.is_empty() && !pools.iter().any(is_source) {
            format!("from pool {}", pools.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or "))
        } else if let Some(bits) = host_bits.filter(|&bits| blocks.iter().any(|block| block.host_bits() != bits)) {
            format!("with {bits} host bits")
        } else {
            continue;
        };
        let found = describe(run, std::slice::from_ref(name));
        return Err(Stop::Unmet(format!("{found}, but should have been served {wanted}")));
    }
    Ok(())
}

async fn expect_unserved(run: &mut ScenarioRun, names: &[String], least: Duration) -> Played {
    let mut label_sets: Vec<Labels> = names
        .iter()
        .filter(|name| !run.pace.is_fresh(name))
        .filter_map(|name| run.expected.get(name))
        .map(|it| it.labels.clone())
        .collect();
    label_sets.sort();
    label_sets.dedup();
    let before = run.deliveries("nodes");
    let mut probes = Vec::new();
    for labels in label_sets {
        probes.extend(add_nodes(run, &AddNodes::numbered("probe", 1, labels)).await?);
    }
    if !probes.is_empty() {
        run.await_deliveries(&before).await;
    }
    if let Some(served) = any_served_after_quiet(run, &[names, &probes].concat(), least).await? {
        blame_for_serving(run, std::slice::from_ref(&served), &[names, &probes].concat())?;
        let whose = if probes.contains(&served) { ", a fresh node with the same labels," } else { "" };
        let blocks = run.observer.read(|view| view.blocks(&served).join(" and "));
        return Err(Stop::Unmet(format!("node {served}{whose} should have stayed unserved, but got {blocks}")));
    }
    delete_nodes(run, &probes).await
}

/// One of these nodes, if any has a block before the target has been quiet for long enough.
pub(super) async fn any_served_after_quiet(
    run: &ScenarioRun,
    names: &[String],
    least: Duration,
) -> Played<Option<String>> {
    let served = |view: &View| names.iter().find(|name| !view.blocks(name).is_empty()).cloned();
    tokio::select! {
        () = run.observer.until(|view| served(view).is_some()) => {}
        () = run.stay_quiet_for(least) => {}
    }
    run.catch_up().await?;
    Ok(run.observer.read(served))
}

async fn expect_unchanged(run: &ScenarioRun, names: &[String], least: Duration) -> Played {
    run.stay_quiet_for(least).await;
    run.catch_up().await?;
    for name in names {
        let first = run.observer.read(|view| Some(view.nodes.get(name)?.served.clone()?.0));
        let Some(first) = first else {
            return Err(Stop::Unmet(format!("node {name} should have kept its blocks, but has had none")));
        };
        let may_gain = run.config.target.file.has(Feature::SeveralBlocks);
        let has_kept =
            |now: &[String]| first.iter().all(|it| now.contains(it)) && (may_gain || now.len() == first.len());
        if !run.observer.read(|view| has_kept(view.blocks(name))) {
            let found = describe(run, std::slice::from_ref(name));
            return Err(Stop::Unmet(format!("{found}, but should have kept {}", first.join(" and "))));
        }
    }
    Ok(())
}

async fn await_event(run: &ScenarioRun, name: &str) -> Played {
    let events = run.prepared.discovery.everywhere("", "events");
    let about_it = ListParams::default().fields(&format!("involvedObject.kind=Node,involvedObject.name={name}"));
    let warnings = ListParams::default().fields("type=Warning");
    run.eventually(&events, || async {
        let on_node = events.list_metadata(&about_it).await.api("list Events")?;
        let elsewhere = events.list(&warnings).await.api("list Events")?;
        let mut messages = elsewhere.iter().filter_map(|event| event.data["message"].as_str());
        let is_told = !on_node.items.is_empty() || messages.any(|message| names_node(message, name));
        Ok((!is_told).then(|| format!("there is no Event about node {name}")))
    })
    .await
}

fn names_node(message: &str, name: &str) -> bool {
    let words = message.split(|it: char| !it.is_alphanumeric() && !"-.".contains(it));
    words.map(|word| word.trim_end_matches('.')).any(|word| word == name)
}

async fn fill(run: &mut ScenarioRun, fill: &Fill) -> Played {
    if fill.computed || has_own_capacity(run) {
        return fill_room(run, fill).await;
    }
    let mut served = Vec::new();
    if let Some(count) = fill.served {
        // Under a fault, a prompt could hide that a failed request is never made again.
        let may_prompt = !run.proxy.read(|state| state.is_faulty());
        served = add_nodes(run, &AddNodes::numbered(FILL_PREFIX, count, fill.labels.clone())).await?;
        tokio::select! {
            waited = wait_for_blocks(run, &served) => waited?,
            Err(stop) = prompt_stragglers(run, &served), if may_prompt => return Err(stop),
        }
        run.observer.read(|view| run.pace.note_served(view, &served));
    }
    // Nodes past the expected count have names of their own, so that later steps can rely on the numbering.
    let prefix = if fill.served.is_some() { "extra" } else { FILL_PREFIX };
    let limit = fill.served.map_or(LARGEST_FILL, |count| count + MOST_EXTRA);
    while served.len() < limit {
        let before = run.deliveries("nodes");
        let next = add_nodes(run, &AddNodes::numbered(prefix, 1, fill.labels.clone())).await?;
        run.await_deliveries(&before).await;
        if any_served_after_quiet(run, &next, Duration::ZERO).await?.is_none() {
            delete_nodes(run, &next).await?;
            break;
        }
        await_served(run, &next).await?;
        served.extend(next);
    }
    match fill.served {
        Some(count) if served.len() > count => {
            blame_for_serving(run, &served[count..], &[])?;
            let at_least = if served.len() == limit { "at least " } else { "" };
            let extra = describe(run, &served[count..]);
            Err(Stop::Unmet(format!("{count} nodes fit, but {at_least}{} were served: {extra}", served.len())))
        }
        None if served.len() == limit => Err(Stop::Doubt(format!("the pool was not full after {limit} nodes"))),
        None if run.observer.read(|view| view.nodes.values().all(|node| node.served.is_none())) => {
            Err(Stop::Doubt("the fill ended with no node served at all; if that is right, write `served: 0`".into()))
        }
        _ => check_blocks(run, &served, &fill.from.0, None),
    }
}

/// Whether a node finds the pool full for a moment is a race. A fill counts blocks, and leaves it to CORE-04 whether a
/// node that waits is tried again, so its nodes get one update, as from a kubelet.
async fn prompt_stragglers(run: &ScenarioRun, names: &[String]) -> Played {
    sleep(run.config.patience / 2).await;
    for name in names.iter().filter(|name| run.observer.read(|view| view.blocks(name).is_empty())) {
        prompt_node(run, name).await?;
    }
    Ok(())
}

async fn expect_requests(run: &ScenarioRun, expect: &ExpectRequests) -> Played {
    let ExpectRequests { during, at_most } = expect;
    let (began, (before, rehearsed)) = (Instant::now(), run.proxy.read(|it| (it.requests, it.rehearsing.total)));
    // On a slow machine, our own dry runs would pace a target that never backs off, and so let it pass.
    let time_left = || (during.0 + run.proxy.read(|it| it.rehearsing.total) - rehearsed).checked_sub(began.elapsed());
    while let Some(left) = time_left() {
        if timeout(left, run.proxy.until(|state| state.requests - before > *at_most)).await.is_ok() {
            return Err(Stop::Unmet(format!("the target made more than {at_most} requests within {during}")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("no prefix for Node: late, as the pool is full", true)]
    #[case("cannot serve \"late\".", true)]
    #[case("no room for late.", true)]
    #[case("no room for late-1", false)]
    #[case("no room for late.example.com", false)]
    #[case("will try later", false)]
    fn a_message_names_a_node_by_a_whole_word(#[case] message: &str, #[case] is_named: bool) {
        assert_eq!(names_node(message, "late"), is_named);
    }
}
