//! An object, list or watch event, cut into its fields in one pass. A field is parsed only if it is asked for.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::values::{Text, part, word};
use crate::audit::inventory::KindId;

/// Where a field stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    Top,
    Metadata,
    Spec,
    Status,
}

impl Section {
    fn named(key: &str) -> Option<Self> {
        match key {
            "metadata" => Some(Self::Metadata),
            "spec" => Some(Self::Spec),
            "status" => Some(Self::Status),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        ["the object", "metadata", "spec", "status"][self as usize]
    }
}

/// A field's section, and enough of its key to tell most fields apart in one comparison.
type Tag = [u8; 4];

fn tag(section: Section, key: &str) -> Tag {
    let bytes = key.as_bytes();
    [section as u8, bytes.len() as u8, bytes.first().copied().unwrap_or(0), bytes.last().copied().unwrap_or(0)]
}

#[derive(Default)]
pub(in crate::audit) struct Object<'a> {
    fields: Vec<(Tag, Cow<'a, str>, &'a RawValue)>,
    /// Whether each section is there.
    has: [bool; 4],
    /// A section that is no map. That is no fault in a kind that we do not read.
    pub(super) malformed: Option<&'static str>,
}

impl<'a> Object<'a> {
    fn all(&self, section: Section, key: &str) -> impl Iterator<Item = &'a RawValue> {
        let tag = tag(section, key);
        self.fields.iter().filter(move |it| it.0 == tag && it.1 == key).map(|it| it.2)
    }

    pub(super) fn raw(&self, section: Section, key: &str) -> Option<&'a RawValue> {
        self.all(section, key).next().filter(|raw| raw.get() != "null")
    }

    pub(super) fn has(&self, section: Section, keys: &[&str]) -> bool {
        keys.iter().any(|key| self.all(section, key).next().is_some())
    }

    fn only(&self, section: Section, key: &str) -> Result<Option<&'a RawValue>, String> {
        let mut all = self.all(section, key);
        match (all.next(), all.next()) {
            (_, Some(_)) => Err(format!("in `{}`, duplicate key `{key}`", section.name())),
            (first, None) => Ok(first),
        }
    }

    pub(super) fn get<T: Deserialize<'a> + Default>(&self, section: Section, key: &str) -> Result<T, String> {
        part(self.only(section, key)?, section.name())
    }

    /// Any scalar. Most are strings without escapes, which need no copy.
    pub(super) fn text(&self, section: Section, key: &str) -> Result<Cow<'a, str>, String> {
        let raw = self.only(section, key)?;
        match word(raw) {
            plain if raw.is_none() || !(plain.is_empty() || plain.contains('\\')) => Ok(plain.into()),
            _ => Ok(part::<Text>(raw, section.name())?.0.into()),
        }
    }

    pub(super) fn word(&self, section: Section, key: &str) -> &'a str {
        word(self.raw(section, key))
    }

    pub fn api_version(&self) -> &'a str {
        self.word(Section::Top, "apiVersion")
    }

    pub fn kind(&self) -> &'a str {
        self.word(Section::Top, "kind")
    }

    pub fn items(&self) -> Option<&'a RawValue> {
        self.raw(Section::Top, "items")
    }

    pub fn go_items(&self) -> Option<&'a RawValue> {
        self.raw(Section::Top, "Items").filter(|_| self.has(Section::Top, &["selfLink", "resourceVersion"]))
    }

    fn has_metadata(&self) -> bool {
        self.has[Section::Metadata as usize]
    }

    pub fn has_name(&self) -> bool {
        self.has(Section::Metadata, &["name"])
    }

    /// The type and the object, if this is a watch event.
    pub fn watch_event(&self) -> Option<(&'a str, &'a RawValue)> {
        let object = self.raw(Section::Top, "object").filter(|it| !self.has_metadata() && it.get().starts_with('{'))?;
        Some((self.word(Section::Top, "type"), object))
    }

    pub fn version(&self) -> String {
        self.text(Section::Metadata, "resourceVersion").unwrap_or_default().into()
    }

    pub fn next_page(&self) -> Option<String> {
        Some(self.text(Section::Metadata, "continue").ok()?.into_owned()).filter(|token| !token.is_empty())
    }

    /// When a kubelet or an Event last reported. It is in UTC, so a later time is a greater text.
    pub fn last_report(&self, kind_id: KindId) -> &'a str {
        #[derive(Deserialize)]
        struct Condition<'a> {
            #[serde(rename = "lastHeartbeatTime")]
            heartbeat: Option<&'a str>,
        }
        match kind_id {
            KindId::Event => self.word(Section::Top, "lastTimestamp"),
            KindId::Node => {
                let conditions: Vec<Condition<'a>> = self.get(Section::Status, "conditions").unwrap_or_default();
                conditions.iter().filter_map(|it| it.heartbeat).max().unwrap_or_default()
            }
            _ => "",
        }
    }

    fn is_global(&self) -> bool {
        self.word(Section::Metadata, "namespace").is_empty()
    }

    /// Whether it has what hardly anything but a Node has.
    pub fn looks_like_node(&self) -> bool {
        let has_status = ["nodeInfo", "addresses"].iter().filter(|key| self.has(Section::Status, &[key])).count() == 2;
        self.has_metadata() && self.is_global() && (self.has(Section::Spec, &["podCIDR", "podCIDRs"]) || has_status)
    }

    /// Guesses the kind of an object without `kind`, as in dumps and bundles. Among other files, a name alone does
    /// not make a Node.
    pub fn guess_kind(&self, is_among_others: bool) -> Option<KindId> {
        use Section::{Metadata, Spec, Status, Top};
        const NODE_SPEC: [&str; 6] = ["podCIDR", "podCIDRs", "providerID", "taints", "unschedulable", "externalID"];
        if !self.has_name() && !self.has[Spec as usize] {
            return None;
        }
        let is_bare = || !is_among_others && self.fields.iter().all(|it| it.0[0] <= Metadata as u8);
        let is_node = || self.has(Spec, &NODE_SPEC) || self.has(Status, &["nodeInfo", "addresses"]) || is_bare();
        Some(match self.is_global() {
            _ if self.has(Spec, &["containers"]) || self.has(Status, &["podIP", "podIPs"]) => KindId::Pod,
            _ if self.has(Top, &["involvedObject", "regarding"]) => KindId::Event,
            _ if self.has(Spec, &["clusterIP", "clusterIPs"]) => KindId::Service,
            _ if self.raw(Top, "data").is_some() && self.raw(Top, "type").is_none() => KindId::ConfigMap,
            _ if self.has(Spec, &["perNodeHostBits"]) => KindId::ClusterCidr,
            true if self.has(Top, &["hostIP"]) && self.has(Top, &["subnet"]) => KindId::HostSubnet,
            true if self.has(Spec, &["networkType"]) && self.has(Spec, &["clusterNetwork"]) => KindId::OpenShiftNetwork,
            true if self.has(Spec, &["cidrs"]) => KindId::ServiceCidr,
            true if self.has(Spec, &["ipam"]) => KindId::CiliumNode,
            true if is_node() => KindId::Node,
            _ => return None,
        })
    }
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut object = Self { fields: Vec::with_capacity(32), ..Self::default() };
        input.deserialize_map(Fields(&mut object, Section::Top))?;
        Ok(object)
    }
}

/// Adds the fields of one section to an object.
struct Fields<'object, 'a>(&'object mut Object<'a>, Section);

impl<'de: 'a, 'a> DeserializeSeed<'de> for Fields<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

macro_rules! no_map {
    ($($visit:ident $type:ty;)*) => {$(
        fn $visit<E>(self, _: $type) -> Result<(), E> {
            self.0.malformed = Some(self.1.name());
            Ok(())
        }
    )*};
}

impl<'de: 'a, 'a> Visitor<'de> for Fields<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self(object, section) = self;
        if std::mem::replace(&mut object.has[section as usize], true) {
            return Err(de::Error::duplicate_field(section.name()));
        }
        while let Some(Key(key)) = map.next_key()? {
            match Section::named(&key).filter(|_| section == Section::Top) {
                Some(nested) => map.next_value_seed(Fields(object, nested))?,
                None => {
                    if matches!(&*key, "apiVersion" | "kind" | "items") && object.has(section, &[&key]) {
                        return Err(de::Error::custom(format_args!("duplicate key `{key}`")));
                    }
                    object.fields.push((tag(section, &key), key, map.next_value()?));
                }
            }
        }
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<(), A::Error> {
        self.0.malformed = Some(self.1.name());
        IgnoredAny.visit_seq(list).map(drop)
    }

    no_map! { visit_str &str; visit_bool bool; visit_i64 i64; visit_u64 u64; visit_f64 f64; }
}
