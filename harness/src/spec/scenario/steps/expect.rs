//! Steps that expect something of the target's nodes and requests.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::StepFamily;
use super::nodes::{AddNodes, check_added};
use crate::model::duration::Period;
use crate::model::selector::Labels;
use crate::spec::scenario::{CAME_WHILE_DOWN, Checked, Need, Validator};
use crate::spec::yaml::{Node, Problem, Problems};

pub(crate) const FILL_PREFIX: &str = "fill";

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
    fn validate(&self, validator: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::Expect(expect) => check_expect(validator, expect, place),
            Self::Fill(fill) => check_fill(validator, fill, place),
            Self::ExpectRequests(_) => {
                validator.needs.add(Need::Proxy);
                validator.must_be_running()
            }
        }
    }
}

fn check_expect(validator: &Validator, expect: &Expect, place: &Node) -> Checked {
    let names = validator.select(expect.nodes.as_deref(), place)?;
    let count = names.len();
    validator.known("pool", &expect.from.0, place)?;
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
        && let Some(name) = names.iter().find(|it| validator.has(CAME_WHILE_DOWN, it))
    {
        let message = format!("the target has been down since node `{name}` was added");
        return Err(Problem::new(message).help("put `startTarget` first"));
    }
    Ok(())
}

fn check_fill(validator: &mut Validator, fill: &Fill, place: &Node) -> Checked {
    super::background::check_no_churn(validator)?;
    if fill.computed && fill.served.is_some() {
        return Err(Problem::new("the count is both given and computed").help("remove `served` or `computed`"));
    }
    let room = validator.room_left();
    validator.is_open_ended |= fill.served.is_none();
    check_added(validator, &AddNodes::numbered(FILL_PREFIX, fill.served.unwrap_or(1), fill.labels.clone()), place)?;
    validator.known("pool", &fill.from.0, place).and(validator.must_be_running())?;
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
