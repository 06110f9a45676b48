//! Walks through a list in JSON, and leaves each value in it to the parser.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::buffer::Buffer;
use super::collector::{Collector, ListHead};
use super::{BadInput, MAX_DEPTH};
use crate::audit::objects::Object;

/// More than nearly any object takes, so that few are parsed twice.
const USUAL_BYTES: usize = 256 << 10;

/// Whether a text that starts like this is JSON, and not other YAML.
pub(super) fn starts(text: &[u8]) -> bool {
    matches!(text.first(), Some(b'{' | b'['))
        && first::<IgnoredAny>(text).and_then(Result::err).is_none_or(|error| error.is_eof())
}

/// The first value, if there is one, and where it ends.
fn first<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<serde_json::Result<(T, usize)>> {
    let mut values = Deserializer::from_slice(bytes).into_iter();
    Some(values.next()?.map(|value| (value, values.byte_offset())))
}

pub(super) fn document(buffer: &mut Buffer<'_>, collector: &mut Collector<'_>, depth: usize) -> Result<(), BadInput> {
    match buffer.next_token()? {
        _ if depth > MAX_DEPTH => Err(BadInput::too_deep().on(buffer.line)),
        Some(b'[') => each(buffer, b']', |buffer| document(buffer, collector, depth + 1)),
        Some(b'{') if depth > 0 && single_object(buffer, collector)? => Ok(()),
        Some(b'{') => map(buffer, collector),
        _ => item(buffer, collector, &ListHead::default()),
    }
}

/// Fast path for a single object that ends within the buffer. Returns whether it applied.
pub(super) fn single_object(buffer: &mut Buffer<'_>, collector: &mut Collector<'_>) -> Result<bool, BadInput> {
    let bytes = buffer.rest();
    let object = bytes.trim_ascii_start().starts_with(b"{").then(|| first::<Object<'_>>(bytes)?.ok()).flatten();
    let Some((object, length)) = object.filter(|(object, _)| object.items().is_none()) else { return Ok(false) };
    collector.object(&object, &bytes[..length], &ListHead::default()).map_err(|error| error.on(buffer.line))?;
    buffer.take(length);
    Ok(true)
}

/// Emits the items one by one, and then the map without them.
fn map(buffer: &mut Buffer<'_>, collector: &mut Collector<'_>) -> Result<(), BadInput> {
    let (line, mut fields) = (buffer.line, Vec::new());
    each(buffer, b'}', |buffer| {
        let key = text(buffer)?;
        if !key.starts_with('"') || buffer.next_token()? != Some(b':') {
            return Err(unexpected(buffer, "expected a key and `:`"));
        }
        buffer.take(1);
        if key == r#""items""# && buffer.next_token()? == Some(b'[') {
            let head = ListHead::of(&format!("{{{}}}", fields.join(",")));
            each(buffer, b']', |buffer| item(buffer, collector, &head))?;
            fields.push(format!("{key}:[]"));
        } else {
            fields.push(format!("{key}:{}", text(buffer)?));
        }
        Ok(())
    })?;
    collector.text(&format!("{{{}}}", fields.join(",")), &ListHead::default()).map_err(|error| error.on(line))
}

fn item(buffer: &mut Buffer<'_>, collector: &mut Collector<'_>, head: &ListHead) -> Result<(), BadInput> {
    let (is_map, line) = (buffer.next_token()? == Some(b'{'), buffer.line);
    let taken = if is_map {
        value(buffer, |bytes| {
            Some(first(bytes)?.map(|(object, length)| (collector.object(&object, &bytes[..length], head), length)))
        })?
    } else {
        collector.text(&text(buffer)?, head)
    };
    taken.map_err(|error| error.on(line))
}

fn text(buffer: &mut Buffer<'_>) -> Result<String, BadInput> {
    value(buffer, |bytes| Some(first::<&RawValue>(bytes)?.map(|(raw, length)| (raw.get().to_owned(), length))))
}

/// Widens the window until `parse` finds a whole value at its start, and takes as many bytes as that says.
fn value<T>(
    buffer: &mut Buffer<'_>,
    mut parse: impl FnMut(&[u8]) -> Option<serde_json::Result<(T, usize)>>,
) -> Result<T, BadInput> {
    buffer.look_ahead(USUAL_BYTES)?;
    loop {
        match parse(buffer.rest()) {
            Some(Ok((value, length))) => {
                buffer.take(length);
                return Ok(value);
            }
            Some(Err(error)) if !error.is_eof() => {
                return Err(BadInput::of_json(&error).on(buffer.line + error.line().saturating_sub(1)));
            }
            _ if buffer.ended => return Err(truncated(buffer)),
            _ => buffer.grow()?,
        }
    }
}

/// Calls `member` for what stands between the commas, from the opening bracket to `close`.
fn each(
    buffer: &mut Buffer<'_>,
    close: u8,
    mut member: impl FnMut(&mut Buffer<'_>) -> Result<(), BadInput>,
) -> Result<(), BadInput> {
    buffer.take(1);
    while buffer.next_token()? != Some(close) {
        member(buffer)?;
        match buffer.next_token()? {
            Some(b',') => buffer.take(1),
            Some(token) if token == close => {}
            _ => return Err(unexpected(buffer, &format!("expected `,` or `{}`", char::from(close)))),
        }
    }
    buffer.take(1);
    Ok(())
}

fn unexpected(buffer: &mut Buffer<'_>, what: &str) -> BadInput {
    if buffer.rest().is_empty() { truncated(buffer) } else { BadInput::syntax("JSON", what).on(buffer.line) }
}

fn truncated(buffer: &mut Buffer<'_>) -> BadInput {
    buffer.take(buffer.rest().trim_ascii_end().len());
    BadInput::new("the file is truncated: its JSON does not end", "save it again").on(buffer.line)
}
