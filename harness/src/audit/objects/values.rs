//! Lenient parsing of single values, and a builder for an object's facts.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use serde::de::{self, Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::audit::finding::{distinct, push_new};
use crate::audit::inventory::{Body, Facts};
use crate::audit::plugins::{Evidence, Store};
use crate::audit::pool::Pool;
use crate::audit::statement::{Authority, Claim, Consumer, OwnAddress, Ranges, Sign, Statement, Trait};
use crate::model::cidr::Cidr;
use crate::model::settings::items;

/// Any scalar, since YAML need not quote a name such as `1`. Null is empty.
#[derive(Default)]
pub(super) struct Text(pub String);

/// Labels or annotations.
pub(super) type Texts = BTreeMap<String, Text>;

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Scalar;
        macro_rules! spell {
            ($($visit:ident $type:ty;)*) => {$(
                fn $visit<E>(self, value: $type) -> Result<Text, E> {
                    Ok(Text(value.to_string()))
                }
            )*};
        }
        impl de::Visitor<'_> for Scalar {
            type Value = Text;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text")
            }

            fn visit_unit<E>(self) -> Result<Text, E> {
                Ok(Text::default())
            }

            spell! { visit_str &str; visit_bool bool; visit_i64 i64; visit_u64 u64; visit_f64 f64; }
        }
        input.deserialize_any(Scalar)
    }
}

pub(super) fn text(value: &Value) -> String {
    Text::deserialize(value).unwrap_or_default().0
}

/// The text of a string without escapes, as kinds and versions are.
pub(super) fn word(raw: Option<&RawValue>) -> &str {
    raw.and_then(|raw| raw.get().strip_prefix('"')?.strip_suffix('"')).unwrap_or_default()
}

pub(super) fn part<'a, T: Deserialize<'a> + Default>(raw: Option<&'a RawValue>, name: &str) -> Result<T, String> {
    let read = raw.filter(|raw| raw.get() != "null").map(|raw| serde_json::from_str(raw.get())).transpose();
    read.map(Option::unwrap_or_default).map_err(|error| format!("in `{name}`, {}", without_content(&error)))
}

/// The parser's message, without its position and the value that it quotes.
pub(in crate::audit) fn without_content(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    match message.rsplit_once(", expected ") {
        Some((_, "a sequence")) => "expected a list".into(),
        Some((_, wanted)) if wanted.starts_with("struct") => "expected a map".into(),
        Some((_, wanted)) => format!("expected {wanted}"),
        None => message.replace("duplicate field", "duplicate key"),
    }
}

/// Accepts every CIDR spelling that Kubernetes does.
pub(super) fn range(text: &str) -> Option<Cidr> {
    Cidr::lenient(text.trim()).map(|spelled| spelled.cidr)
}

pub(super) fn address(text: &str) -> Option<Cidr> {
    text.parse::<std::net::IpAddr>().map(|it| it.to_canonical().into()).ok().or_else(|| {
        range(&format!("{}/{}", Some(text).filter(|it| !it.is_empty())?, if text.contains(':') { 128 } else { 32 }))
    })
}

pub(super) fn mask(text: &str) -> Option<u8> {
    text.trim().parse().ok().filter(|&mask| mask > 0)
}

pub(super) fn hash(name: &str) -> u32 {
    FixedState::default().hash_one(name) as u32
}

/// As Go's flags spell it.
pub(super) fn is_true(text: &str) -> bool {
    matches!(&*text.to_lowercase(), "true" | "t" | "1")
}

pub(super) fn is_false(text: &str) -> bool {
    matches!(&*text.to_lowercase(), "false" | "f" | "0")
}

pub(super) fn joined(list: &Value) -> String {
    items(list).map(text).collect::<Vec<_>>().join(",")
}

/// The members of a list with commas or spaces.
pub(super) fn members(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|member| !member.is_empty())
}

/// Describes an invalid address. It is quoted only if it looks like one, so that no secret leaks.
pub(super) fn described(text: &str) -> String {
    let is_address_like =
        text.contains(['.', ':']) && text.chars().all(|c| c.is_ascii_hexdigit() || ".:/, ".contains(c));
    if is_address_like && text.len() <= 100 { format!("{text:?}") } else { "other text".into() }
}

/// Whether a support bundle, or whoever posted the object, has blanked the value out.
fn is_redacted(text: &str) -> bool {
    let text = text.to_lowercase();
    ["**", "redacted", "hidden", "x.x", "xx", ".x."].iter().any(|mark| text.contains(mark))
}

/// The facts of one object, while it is read.
#[derive(Default)]
pub(super) struct FactsBuilder {
    statements: Vec<Statement>,
}

impl FactsBuilder {
    pub fn state(&mut self, statement: Statement) {
        push_new(&mut self.statements, statement);
    }

    /// An empty `node` stands for the whole cluster.
    pub fn sign(&mut self, plugin: &'static str, evidence: Evidence, node: &str) {
        self.state(Statement::Sign(Sign { plugin: Some(plugin), evidence, node: node.into() }));
    }

    pub fn has(&mut self, r#trait: Trait) {
        self.state(Statement::Trait(r#trait));
    }

    pub fn pool(&mut self, pool: Pool) {
        if !pool.ranges.is_empty() {
            self.state(Statement::Pool(Box::new(pool)));
        }
    }

    pub fn own_address(&mut self, plugin: &'static str, name: &'static str, node: &str, text: &str) {
        let own = |address| Statement::OwnAddress(OwnAddress { plugin, name, node: node.into(), address });
        self.statements.extend(address(text).map(own));
    }

    pub fn unreadable(&mut self, what: &str) {
        self.state(Statement::Unreadable(what.into()));
    }

    /// The ranges of a list, or none if any is unreadable.
    pub fn ranges(&mut self, source: &str, list: &str) -> Ranges {
        let cidrs: Option<Vec<_>> = members(list).map(range).collect();
        if cidrs.is_none() {
            self.unreadable(source);
        }
        Ranges { source: source.into(), cidrs: cidrs.unwrap_or_default() }
    }

    /// The distinct addresses. `what` names them if one is unreadable.
    pub fn addresses<'a>(&mut self, what: &str, texts: impl Iterator<Item = &'a str>) -> Vec<Cidr> {
        let mut addresses = Vec::new();
        for text in texts.filter(|text| !matches!(*text, "" | "None")) {
            match address(text) {
                Some(address) => addresses.push(address),
                None => self.unreadable(what),
            }
        }
        // Most are a pod's only address, which needs no set.
        if addresses.len() > 1 { distinct(addresses) } else { addresses }
    }

    pub fn service_ranges(&mut self, authority: Authority, source: &str, list: &str) {
        let ranges = self.ranges(source, list);
        if !ranges.cidrs.is_empty() {
            self.state(Statement::ServiceRanges(authority, ranges));
        }
    }

    pub fn expects(&mut self, consumer: Consumer, source: &str, list: &str) {
        let ranges = self.ranges(source, list);
        if !ranges.cidrs.is_empty() {
            self.state(Statement::Expects(consumer, ranges));
        }
    }

    pub fn claim(&mut self, store: Store, holder: &str, has_node: bool, text: &str) {
        let block = range(text).ok_or_else(|| described(text));
        if block.is_err() && is_redacted(text) {
            return self.unreadable("some nodes' blocks");
        }
        self.statements.push(Statement::Claim(Claim { store, holder: holder.into(), has_node, block }));
    }

    pub fn finish(self, body: Body) -> Facts {
        Facts { body, statements: self.statements.into() }
    }
}
