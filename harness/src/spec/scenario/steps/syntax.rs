//! Joins the families of steps into one `Step`, which files and the schema see as one flat list of words.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, DeserializeOwned, DeserializeSeed, EnumAccess, IntoDeserializer, VariantAccess};
use serde::{Deserialize, Deserializer};

use super::Step;

macro_rules! families {
    ($($variant:ident($family:ty),)*) => {
        #[derive(Clone, Debug)]
        pub(crate) enum Step {
            $($variant($family),)*
        }

        impl StepFamily for Step {
            fn validate(&self, validator: &mut Validator, place: &Node, problems: &mut Problems) -> Checked {
                match self { $(Self::$variant(step) => step.validate(validator, place, problems),)* }
            }
        }

        impl Step {
            fn words() -> Vec<&'static str> {
                [$(syntax::words_of::<$family>()),*].concat()
            }

            fn schemas(generator: &mut schemars::SchemaGenerator) -> Vec<schemars::Schema> {
                vec![$(<$family as schemars::JsonSchema>::json_schema(generator)),*]
            }

            fn read<'de, V: serde::de::VariantAccess<'de>>(step: syntax::Named<V>) -> Result<Self, V::Error> {
                $(if syntax::words_of::<$family>().contains(&step.0.as_str()) {
                    return serde::Deserialize::deserialize(serde::de::value::EnumAccessDeserializer::new(step)).map(Self::$variant);
                })*
                Err(serde::de::Error::unknown_variant(&step.0, &syntax::WORDS))
            }
        }
    };
}
pub(super) use families;

pub(super) static WORDS: LazyLock<Vec<&str>> = LazyLock::new(Step::words);

/// The words of an enum, which serde tells only to one who gets them wrong.
pub(super) fn words_of<T: DeserializeOwned>() -> &'static [&'static str] {
    T::deserialize(IntoDeserializer::<Words>::into_deserializer("")).err().map_or(&[], |words| words.0)
}

#[derive(Debug)]
struct Words(&'static [&'static str]);

impl fmt::Display for Words {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(", "))
    }
}

impl std::error::Error for Words {}

impl de::Error for Words {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self(&[])
    }

    fn unknown_variant(_: &str, known: &'static [&'static str]) -> Self {
        Self(known)
    }
}

/// A step whose word has been read, and whose value has not.
pub(super) struct Named<V>(pub String, V);

impl<'de, V: VariantAccess<'de>> EnumAccess<'de> for Named<V> {
    type Error = V::Error;
    type Variant = V;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, V), V::Error> {
        Ok((seed.deserialize(self.0.into_deserializer())?, self.1))
    }
}

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ByWord;

        impl<'de> de::Visitor<'de> for ByWord {
            type Value = Step;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a step")
            }

            fn visit_enum<A: EnumAccess<'de>>(self, step: A) -> Result<Step, A::Error> {
                step.variant().and_then(|(word, value)| Step::read(Named(word, value)))
            }
        }

        deserializer.deserialize_enum("Step", &WORDS, ByWord)
    }
}

impl JsonSchema for Step {
    fn schema_name() -> Cow<'static, str> {
        "Step".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let families = Self::schemas(generator);
        let steps: Vec<_> = families.iter().filter_map(|family| family.get("oneOf")?.as_array()).flatten().collect();
        json_schema!({"oneOf": steps})
    }
}
