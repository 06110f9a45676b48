//! How a target is given its pools, and which it can take.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Launch, Setting, Target, template};
use crate::model::cidr::Family;
use crate::model::error::Result;
use crate::model::pool::Pool;

/// Nearly every built-in scenario has blocks of this size.
const USUAL_HOST_BITS: u8 = 8;

/// The vendor's own tool, which makes and deletes the `poolObject`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PoolCommand {
    /// The program and its arguments, as templates.
    pub create: Vec<String>,
    pub delete: Vec<String>,
    /// A template of an object, which both read as JSON from standard input.
    pub stdin: Option<Value>,
    /// Texts of which one is in its output when it fails because it will not make a change.
    #[serde(default)]
    pub refusals: Vec<String>,
}

/// The prefix lengths that a target's blocks can have. Default: any.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BlockSizes {
    ipv4: Option<Masks>,
    ipv6: Option<Masks>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Masks {
    #[serde(default)]
    min_mask: u8,
    max_mask: Option<u8>,
}

impl BlockSizes {
    fn include(self, family: Family, host_bits: u8) -> bool {
        let (masks, mask) = (if family == Family::Ipv4 { self.ipv4 } else { self.ipv6 }, family.bits() - host_bits);
        masks.is_none_or(|it| (it.min_mask..=it.max_mask.unwrap_or(u8::MAX)).contains(&mask))
    }

    pub(super) fn are_possible(self) -> bool {
        [Family::Ipv4, Family::Ipv6].into_iter().all(|it| (0..=it.bits()).any(|host_bits| self.include(it, host_bits)))
    }

    /// The family and the prefix length of a block of these pools that is not among them.
    pub(super) fn first_missing<'a>(self, pools: impl Iterator<Item = &'a Pool>) -> Option<(Family, u8)> {
        let mut sizes = pools.flat_map(|pool| pool.ranges().map(|it| (it.family(), pool.host_bits_in(it.family()))));
        sizes.find(|&(family, bits)| !self.include(family, bits)).map(|(family, bits)| (family, family.bits() - bits))
    }

    /// Without that size, too little of a profile is left to earn it.
    pub(super) fn include_the_usual(self, family: Family) -> bool {
        self.include(family, USUAL_HOST_BITS)
    }
}

impl Target {
    /// The pool or, where an object has only one range, a pool for each of its ranges.
    pub fn parts_of(&self, pool: &Pool) -> Vec<Pool> {
        if !self.file.pool_for_each_range || pool.ranges().count() == 1 {
            return vec![pool.clone()];
        }
        let part = |ending: &str, ipv4, ipv6, family| Pool {
            name: format!("{}-{ending}", pool.name),
            ipv4,
            ipv6,
            host_bits: pool.host_bits_in(family),
            host_bits_ipv6: None,
            ..pool.clone()
        };
        vec![part("ipv4", pool.ipv4, None, Family::Ipv4), part("ipv6", None, pool.ipv6, Family::Ipv6)]
    }

    /// The object that stands for this pool, if the target takes its pools as objects.
    pub fn pool_object(&self, pool: &Pool) -> Result<Option<Value>> {
        self.file.pool_object.as_ref().map(|object| self.render(object, json!({}), Some(pool))).transpose()
    }

    /// The `apiVersion` and `kind` of its pool objects.
    pub fn pool_kind(&self) -> Option<(&str, &str)> {
        let object = self.file.pool_object.as_ref()?;
        object["apiVersion"].as_str().zip(object["kind"].as_str())
    }

    /// How to run one of the commands of `tool` for the first pool of `setting`.
    pub fn pool_launch(&self, tool: &PoolCommand, words: &[String], setting: &Setting<'_>) -> Result<Launch> {
        let context = self.context(setting);
        let stdin = tool.stdin.as_ref().map(|it| template::object(it, &context)).transpose();
        let stdin = stdin.map_err(|problem| self.source.error([problem]))?.map(|it| it.to_string());
        Ok(Launch { stdin, ..self.launch_of(self.command(words, &context)?, &context)? })
    }
}
