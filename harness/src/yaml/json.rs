//! Large JSON, as [`Node`]s. JSON is YAML, but a YAML parser holds all of `{...}` until it knows that it is not a key.

use std::cell::RefCell;
use std::{fmt, io};

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::decoder::Decoder;
use super::parse::{MAX_DEPTH, Sink, map, too_deep};
use super::{Keep, Node, Position, Problem, Value};

/// Whether a text that starts like this is JSON, and not other YAML.
pub(super) fn starts(text: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    text.trim_start().starts_with(['{', '[']) && values.find_map(Result::err).is_none_or(|error| error.is_eof())
}

/// Hands out each document, and before it the items that `keep` asks for.
pub(super) fn parse(decoder: &RefCell<Decoder<'_>>, keep: Keep, sink: Sink<'_>) -> Result<(), Problem> {
    let mut json = serde_json::Deserializer::from_reader(Bytes(decoder));
    let mut builder = Builder { position: &|| decoder.borrow().at, sink, problem: None };
    while json.end().is_err() {
        let document = Seed { builder: &mut builder, keep, depth: 0 }.deserialize(&mut json);
        let document = document.map_err(|error| builder.problem.take().unwrap_or_else(|| syntax_problem(&error)))?;
        (builder.sink)(document)?;
    }
    Ok(())
}

fn syntax_problem(error: &serde_json::Error) -> Problem {
    let problem = if error.is_eof() {
        Problem::new("the file is truncated: its JSON does not end").help("save it again")
    } else {
        let message = error.to_string();
        Problem::new(format!("not valid JSON: {}", message.split(" at line ").next().unwrap_or_default()))
            .help("check the commas, brackets and quotes here and just before")
    };
    problem.at(Position { line: error.line(), column: error.column() })
}

/// One byte a read, so that the decoder's position is the parser's.
struct Bytes<'a, 'input>(&'a RefCell<Decoder<'input>>);

impl io::Read for Bytes<'_, '_> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(slot) = buffer.first_mut() else { return Ok(0) };
        Ok(self.0.borrow_mut().next_byte().map_or(0, |byte| {
            *slot = byte;
            1
        }))
    }
}

struct Builder<'a> {
    position: &'a dyn Fn() -> Position,
    sink: Sink<'a>,
    /// What stopped the parser, since its own errors are only text.
    problem: Option<Problem>,
}

impl Builder<'_> {
    fn stop<E: de::Error>(&mut self, problem: Problem) -> E {
        E::custom(self.problem.insert(problem))
    }
}

struct Seed<'a, 'builder> {
    builder: &'a mut Builder<'builder>,
    keep: Keep,
    depth: usize,
}

impl<'builder> Seed<'_, 'builder> {
    fn child(&mut self, keep: Keep) -> Seed<'_, 'builder> {
        Seed { builder: self.builder, keep, depth: self.depth + 1 }
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_, '_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Node, D::Error> {
        let at = (self.builder.position)();
        let value = match self.keep {
            _ if self.depth > MAX_DEPTH => return Err(self.builder.stop(too_deep().at(at))),
            Keep::Nothing => json.deserialize_ignored_any(IgnoredAny).map(|_| Value::NULL)?,
            _ => json.deserialize_any(self)?,
        };
        Ok(Node { at, value })
    }
}

macro_rules! plain_scalars {
    ($($visit:ident $type:ty;)*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(Value::Scalar { text: value.to_string(), quoted: false })
        }
    )*};
}

impl<'de> Visitor<'de> for Seed<'_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    plain_scalars! {
        visit_bool bool;
        visit_i64 i64;
        visit_u64 u64;
        visit_f64 f64;
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::NULL)
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Scalar { text: text.into(), quoted: true })
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(self.child(self.keep))? {
            if self.keep.hands_out_items() {
                (self.builder.sink)(item).map_err(|problem| self.builder.stop(problem))?;
            } else {
                items.push(item);
            }
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Value, A::Error> {
        let mut children = Vec::new();
        while let Some(key) = entries.next_key_seed(self.child(Keep::All))? {
            let value = entries.next_value_seed(self.child(self.keep.field(&key)))?;
            children.extend([key, value]);
        }
        map(children).map_err(|problem| self.builder.stop(problem))
    }
}
