//! Turns a YAML document into JSON, one item of a list at a time.

use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, ParseResult, Parser, ScalarStyle, options};

use super::buffer::Buffer;
use super::collector::{Collector, ListHead};
use super::lines::{Lines, Progress};
use super::{BadInput, MAX_DEPTH};

/// What aliases may copy in one document.
const MAX_COPIED_BYTES: usize = 64 << 20;
/// The limit of Go's parsers. Only `fieldsV1`, which is skipped, may go deeper than [`MAX_DEPTH`].
const MAX_SERVED_DEPTH: usize = 10_000;

pub(super) fn document(buffer: &mut Buffer<'_>, collector: &mut Collector<'_>) -> Result<(), BadInput> {
    let (progress, first_line) = (Progress::default(), buffer.line);
    let options = options! { block_nesting_limit: MAX_SERVED_DEPTH, flow_nesting_limit: MAX_SERVED_DEPTH };
    let mut parser = Parser::new_from_iter_with_options(Lines::new(buffer, &progress), options);
    let mut converter = Converter {
        events: &mut || parser.next_event(),
        collector,
        progress: &progress,
        first_line,
        line: first_line,
        anchors: HashMap::new(),
        copied: 0,
    };
    let result = converter.each(|converter, event| converter.emit(event, &ListHead::default(), 0));
    // To a parser, text that could not be read looks like text that ends.
    progress.failure.take().map_or(result, Err)
}

struct Converter<'a, 'text, 'collector> {
    events: &'a mut dyn FnMut() -> Option<ParseResult<'text>>,
    collector: &'a mut Collector<'collector>,
    progress: &'a Progress,
    first_line: usize,
    /// Where the last event stands.
    line: usize,
    anchors: HashMap<usize, String>,
    copied: usize,
}

impl<'text> Converter<'_, 'text, '_> {
    /// The start of the next value, unless the list, map or document has ended.
    fn next(&mut self) -> Result<Option<Event<'text>>, BadInput> {
        loop {
            let (event, span) = match (self.events)() {
                Some(Ok(next)) => next,
                Some(Err(error)) => return Err(self.syntax(&error.info(), error.marker().line())),
                None => return Ok(None),
            };
            self.line = self.first_line + span.start.line() - 1;
            match event {
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(None),
                _ if event.is_node() => return Ok(Some(event)),
                _ => {}
            }
        }
    }

    fn syntax(&self, what: &str, line: usize) -> BadInput {
        let line = self.first_line + line - 1;
        match self.progress.odd_indent.get().filter(|odd| odd.abs_diff(line) <= 1) {
            Some(odd) => {
                BadInput::new("this line is indented with a tab or a no-break space", "YAML needs spaces").on(odd)
            }
            None => BadInput::syntax("YAML", what).on(line),
        }
    }

    fn each(
        &mut self,
        mut member: impl FnMut(&mut Self, Event<'text>) -> Result<(), BadInput>,
    ) -> Result<(), BadInput> {
        while let Some(event) = self.next()? {
            member(self, event)?;
        }
        Ok(())
    }

    /// Emits an object, or the objects of a list one by one.
    fn emit(&mut self, event: Event<'text>, head: &ListHead, depth: usize) -> Result<(), BadInput> {
        let (line, mut json) = (self.line, String::new());
        match event {
            _ if depth > MAX_DEPTH => return Err(BadInput::too_deep().on(line)),
            Event::SequenceStart(_, 0, _) => return self.each(|it, event| it.emit(event, head, depth + 1)),
            Event::MappingStart(_, 0, _) => self.map(&mut json, depth, true)?,
            other => self.value(other, &mut json, depth)?,
        }
        self.progress.bytes.set(0);
        self.collector.text(&json, head).map_err(|error| error.on(line))
    }

    fn value(&mut self, event: Event<'text>, json: &mut String, depth: usize) -> Result<(), BadInput> {
        let (start, anchor) = (json.len(), event.anchor_id());
        match event {
            _ if depth > MAX_DEPTH => return Err(BadInput::too_deep().on(self.line)),
            Event::Scalar(text, style, _, tag) => scalar(&text, style == ScalarStyle::Plain && tag.is_none(), json),
            Event::Alias(anchor) => {
                let circular =
                    || BadInput::new("this alias is inside its own anchor", "write the value out").on(self.line);
                json.push_str(self.anchors.get(&anchor).ok_or_else(circular)?);
                self.charge(json.len() - start)?;
            }
            Event::MappingStart(..) => self.map(json, depth, false)?,
            _ => {
                json.push('[');
                self.each(|it, event| it.value(event, json, depth + 1).map(|()| json.push(',')))?;
                close(json, ']');
            }
        }
        if let Some(anchor) = anchor {
            self.charge(json.len() - start)?;
            self.anchors.insert(anchor, json[start..].to_owned());
        }
        Ok(())
    }

    fn map(&mut self, json: &mut String, depth: usize, emits_items: bool) -> Result<(), BadInput> {
        let (start, line, mut merges) = (json.len(), self.line, false);
        json.push('{');
        self.each(|it, key| {
            let Event::Scalar(key, ..) = key else {
                return Err(BadInput::syntax("YAML", "a key must be a word").on(it.line));
            };
            merges |= key == "<<";
            scalar(&key, false, json);
            json.push(':');
            match it.next()? {
                Some(event @ Event::SequenceStart(_, 0, _)) if emits_items && key == "items" => {
                    json.push_str("[]");
                    it.emit(event, &ListHead::of(&format!("{}}}", &json[start..])), depth + 1)?;
                }
                // Clients can nest it arbitrarily deep, and it is never used.
                Some(Event::MappingStart(..)) if key == "fieldsV1" => {
                    json.push_str("{}");
                    it.skip_collection()?;
                }
                Some(event) => it.value(event, json, depth + 1)?,
                None => json.push_str("null"),
            }
            json.push(',');
            Ok(())
        })?;
        close(json, '}');
        if merges {
            let wrong = || BadInput::new("only maps can be merged with `<<`", "point the alias at a map").on(line);
            let merged = merge(&json.split_off(start)).ok_or_else(wrong)?;
            json.push_str(&merged);
        }
        Ok(())
    }

    /// Reads to the end of the list or map that has just begun.
    fn skip_collection(&mut self) -> Result<(), BadInput> {
        let mut open = 1_usize;
        while open > 0 {
            match self.next()? {
                Some(Event::MappingStart(..) | Event::SequenceStart(..)) => open += 1,
                Some(_) => {}
                None => open -= 1,
            }
        }
        Ok(())
    }

    fn charge(&mut self, bytes: usize) -> Result<(), BadInput> {
        self.copied += bytes;
        if self.copied <= MAX_COPIED_BYTES {
            return Ok(());
        }
        let message = format!("aliases expand to more than {} MiB", MAX_COPIED_BYTES >> 20);
        Err(BadInput::new(message, "use fewer aliases of aliases").on(self.line))
    }
}

/// A scalar stays text unless JSON spells it the same way, so that `no` and `1.10` can be names.
fn scalar(text: &str, is_plain: bool, json: &mut String) {
    match text {
        "" | "~" | "null" | "Null" | "NULL" if is_plain => json.push_str("null"),
        "true" | "True" | "TRUE" | "false" | "False" | "FALSE" if is_plain => json.push_str(&text.to_lowercase()),
        _ if is_plain && text.parse::<i64>().is_ok_and(|number| number.to_string() == text) => json.push_str(text),
        _ => json.push_str(&Value::from(text).to_string()),
    }
}

fn close(json: &mut String, bracket: char) {
    json.truncate(json.strip_suffix(',').unwrap_or(json).len());
    json.push(bracket);
}

/// Explicit entries win over merged ones, and earlier merges over later ones.
fn merge(json: &str) -> Option<String> {
    let mut map: Map<String, Value> = serde_json::from_str(json).ok()?;
    let sources = match map.remove("<<")? {
        Value::Array(sources) => sources,
        source => vec![source],
    };
    for source in sources {
        for (key, value) in source.as_object()? {
            map.entry(key).or_insert_with(|| value.clone());
        }
    }
    Some(Value::Object(map).to_string())
}
