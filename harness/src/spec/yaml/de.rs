//! Lets serde read a [`Node`]. The type that is wanted decides what a scalar means.

use serde::de::{self, DeserializeSeed, Deserializer, Visitor};

use super::{Node, Problem, Value};

type Read<T> = Result<T, Problem>;

impl Node {
    fn wanted(&self, what: &str) -> Problem {
        let found = match &self.value {
            _ if self.is_null() => "nothing".into(),
            Value::Scalar { .. } => format!("`{self}`"),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a map".into(),
        };
        self.problem(format!("expected {what}, found {found}"))
    }

    fn placed<T>(&self, result: Read<T>) -> Read<T> {
        result.map_err(|problem| problem.at(self.at))
    }
}

fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" => Some(true),
        "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident $type:ty;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
            let number = self.text().and_then(|text| text.trim().parse::<$type>().ok());
            let help = || format!("write digits alone, from {} to {}", <$type>::MIN, <$type>::MAX);
            self.placed(visitor.$visit(number.ok_or_else(|| self.wanted("a whole number").help(help()))?))
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let text = match &self.value {
            Value::List(_) => return self.deserialize_seq(visitor),
            Value::Map(_) => return self.deserialize_map(visitor),
            Value::Scalar { quoted: true, .. } => return self.deserialize_str(visitor),
            Value::Scalar { text, .. } => text,
        };
        self.placed(if self.is_null() {
            visitor.visit_unit()
        } else if let Some(flag) = boolean(text) {
            visitor.visit_bool(flag)
        } else if let Ok(number) = text.parse() {
            visitor.visit_i64(number)
        } else if let Some(number) = text.parse().ok().filter(|number: &f64| number.is_finite()) {
            visitor.visit_f64(number)
        } else {
            visitor.visit_str(text)
        })
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let flag = self.text().and_then(boolean);
        visitor.visit_bool(flag.ok_or_else(|| self.wanted("`true` or `false`").help("spell it out"))?)
    }

    whole_numbers! {
        deserialize_u8 visit_u8 u8;
        deserialize_u16 visit_u16 u16;
        deserialize_u32 visit_u32 u32;
        deserialize_u64 visit_u64 u64;
        deserialize_i32 visit_i32 i32;
        deserialize_i64 visit_i64 i64;
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let text = self.text().ok_or_else(|| self.wanted("text").help("if it is meant as text, put it in quotes"))?;
        self.placed(visitor.visit_str(text))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        if self.is_null() { visitor.visit_none() } else { self.placed(visitor.visit_some(self)) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Read<V::Value> {
        self.placed(visitor.visit_newtype_struct(self))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        if !matches!(self.value, Value::List(_)) && !self.is_null() {
            return Err(self.wanted("a list").help("put it in brackets, as in `[a, b]`"));
        }
        self.placed(visitor.visit_seq(Items(self.items().iter())))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        if !matches!(self.value, Value::Map(_)) && !self.is_null() {
            return Err(self.wanted("a map").help("write it as `{key: value}`"));
        }
        self.placed(visitor.visit_map(Entries { rest: self.entries().iter(), value: self }))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        if !matches!(self.value, Value::Map(_)) && !self.is_null() {
            return Err(self.wanted("a map").help(format!("write `{{key: value}}` with: {}", fields.join(", "))));
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        let nothing = Node { at: self.at, value: Value::NULL };
        let (key, value) = match (&self.value, self.entries()) {
            (Value::Scalar { .. }, _) => (self, &nothing),
            (_, [(key, value)]) => (key, value),
            (_, [(first, _), (second, _), ..]) => {
                let help = format!("indent it under `{first}`, or give it a `-` of its own");
                return Err(second.problem(format!("`{second}` cannot stand beside `{first}`")).help(help));
            }
            _ => return Err(self.wanted(&format!("one of: {}", variants.join(", ")))),
        };
        match key.text() {
            Some(word) if !variants.contains(&word) => {
                Err(Problem::unknown(&in_words(name), word, variants.iter().copied()).at(key.at))
            }
            _ => self.placed(visitor.visit_enum(Variant { key, value })),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u128 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct ignored_any
    }
}

/// `PoolState` becomes `pool state`.
fn in_words(type_name: &str) -> String {
    let spaced = type_name.chars().flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain(c.to_lowercase()));
    spaced.skip(1).collect()
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        self.0.next().map(|item| item.placed(seed.deserialize(item))).transpose()
    }
}

struct Entries<'a> {
    rest: std::slice::Iter<'a, (Node, Node)>,
    value: &'a Node,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        self.value = value;
        key.placed(seed.deserialize(key)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        self.value.placed(seed.deserialize(self.value))
    }
}

struct Variant<'a> {
    key: &'a Node,
    value: &'a Node,
}

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = Problem;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Read<(S::Value, Self)> {
        Ok((seed.deserialize(self.key)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = Problem;

    fn unit_variant(self) -> Read<()> {
        if self.value.is_null() || matches!(&self.value.value, Value::Map(entries) if entries.is_empty()) {
            return Ok(());
        }
        Err(self.value.problem(format!("`{}` takes no value", self.key)).help("write the word alone"))
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Read<S::Value> {
        self.value.placed(seed.deserialize(self.value))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Read<V::Value> {
        self.value.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Read<V::Value> {
        self.value.deserialize_struct("", fields, visitor)
    }
}
