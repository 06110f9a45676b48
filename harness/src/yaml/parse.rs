//! From text to [`Node`]s, with aliases and merge keys resolved, within limits.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Input, Marker, Parser, ScalarStyle, ScanError};

use super::{Keep, Node, Position, Problem, Value};

pub(super) const MAX_DEPTH: usize = 100;
/// What aliases and anchors may copy in one file, counted in bytes of memory.
const MAX_COPIED: usize = 64 << 20;

/// Takes each value that is handed out.
pub(super) type Sink<'a> = &'a mut dyn FnMut(Node) -> Result<(), Problem>;

pub(super) fn documents(text: &str) -> Result<Vec<Node>, Problem> {
    let mut documents = Vec::new();
    let explain = |error: &ScanError| syntax_problem(text, 1, error);
    parse(Parser::new_from_str(text), &explain, Keep::All, &mut |document| {
        documents.push(document);
        Ok(())
    })?;
    Ok(documents)
}

/// Hands out each document that is not empty, and before it the items that `keep` asks for.
pub(super) fn parse<'text, T: Input>(
    parser: Parser<'text, T>,
    explain: &dyn Fn(&ScanError) -> Problem,
    keep: Keep,
    sink: Sink<'_>,
) -> Result<(), Problem> {
    let mut builder = Builder { parser, explain, sink, anchors: HashMap::new(), copied: 0 };
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(()),
            (Event::Nothing | Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, at) => {
                let document = builder.node(event, at, 0, keep)?;
                if !document.is_null() {
                    (builder.sink)(document)?;
                }
            }
        }
    }
}

struct Builder<'text, 'a, T: Input> {
    parser: Parser<'text, T>,
    explain: &'a dyn Fn(&ScanError) -> Problem,
    sink: Sink<'a>,
    anchors: HashMap<usize, Node>,
    copied: usize,
}

impl<'text, T: Input> Builder<'text, '_, T> {
    fn next(&mut self) -> Result<(Event<'text>, Position), Problem> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, position(&span.start))),
            Some(Err(error)) => Err((self.explain)(&error)),
            None => Ok((Event::StreamEnd, Position { line: 1, column: 1 })),
        }
    }

    fn node(&mut self, event: Event<'text>, at: Position, depth: usize, keep: Keep) -> Result<Node, Problem> {
        let anchor = match event {
            Event::Scalar(_, _, anchor, _) | Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => anchor,
            _ => 0,
        };
        // An alias may want any part of its anchor.
        let keep = if anchor == 0 { keep } else { Keep::All };
        let value = match (event, keep) {
            _ if depth > MAX_DEPTH => return Err(too_deep().at(at)),
            (Event::Scalar(..) | Event::Alias(_), Keep::Nothing) => Value::NULL,
            (Event::SequenceStart(..) | Event::MappingStart(..), Keep::Nothing) => {
                while self.child(depth, keep)?.is_some() {}
                Value::NULL
            }
            (Event::Scalar(text, style, _, tag), _) => {
                let quoted = style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str");
                Value::Scalar { text: text.into_owned(), quoted }
            }
            (Event::SequenceStart(..), _) => self.list(depth, keep)?,
            (Event::MappingStart(..), _) => self.map(depth, keep)?,
            (Event::Alias(anchor), _) => {
                let circular = || Problem::new("this alias is inside its own anchor").help("write the value out");
                let node = self.anchors.get(&anchor).ok_or_else(|| circular().at(at))?;
                charge(&mut self.copied, node, depth).map_err(|problem| problem.at(at))?;
                return Ok(node.clone());
            }
            _ => return Err(Problem::new("a value is missing").at(at)),
        };
        let node = Node { at, value };
        if anchor != 0 {
            charge(&mut self.copied, &node, depth).map_err(|problem| problem.at(at))?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn list(&mut self, depth: usize, keep: Keep) -> Result<Value, Problem> {
        let mut items = Vec::new();
        while let Some(item) = self.child(depth, keep)? {
            if keep.hands_out_items() {
                (self.sink)(item)?;
            } else {
                items.push(item);
            }
        }
        Ok(Value::List(items))
    }

    fn map(&mut self, depth: usize, keep: Keep) -> Result<Value, Problem> {
        let mut children = Vec::new();
        while let Some(key) = self.child(depth, Keep::All)? {
            let value = self.child(depth, keep.field(&key))?;
            children.extend([key].into_iter().chain(value));
        }
        map(children)
    }

    /// The next value in a list or a map, unless that has ended.
    fn child(&mut self, depth: usize, keep: Keep) -> Result<Option<Node>, Problem> {
        match self.next()? {
            (Event::SequenceEnd | Event::MappingEnd, _) => Ok(None),
            (event, at) => self.node(event, at, depth + 1, keep).map(Some),
        }
    }
}

/// Counts a copy of `node` against the limits.
fn charge(copied: &mut usize, node: &Node, depth: usize) -> Result<(), Problem> {
    *copied += size_of::<Node>() + node.text().map_or(0, str::len);
    if depth > MAX_DEPTH {
        return Err(too_deep());
    }
    if *copied > MAX_COPIED {
        let message = format!("aliases expand to more than {} MiB", MAX_COPIED >> 20);
        return Err(Problem::new(message).help("use fewer aliases of aliases"));
    }
    let mut children = node.items().iter().chain(node.entries().iter().flat_map(|(key, value)| [key, value]));
    children.try_for_each(|child| charge(copied, child, depth + 1))
}

pub(super) fn too_deep() -> Problem {
    Problem::new(format!("values are nested more than {MAX_DEPTH} deep")).help("flatten the structure")
}

/// Pairs keys with values. Merged (`<<`) entries give way to those written out, and to those merged earlier.
pub(super) fn map(children: Vec<Node>) -> Result<Value, Problem> {
    let (mut entries, mut merged) = (Vec::new(), Vec::new());
    let mut lines = HashMap::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        let Value::Scalar { text, quoted } = &key.value else {
            return Err(key.problem("a key must be a word").help("put text that starts with `{{` in quotes"));
        };
        if let Some(first) = lines.insert(text.clone(), key.at.line) {
            let help = format!("it is also on line {first}; keep one of them");
            return Err(key.problem(format!("duplicate key `{text}`")).help(help));
        }
        match value.value {
            Value::List(items) if text == "<<" && !quoted => merged.extend(items),
            _ if text == "<<" && !quoted => merged.push(value),
            _ => entries.push((key, value)),
        }
    }
    let mut taken: HashSet<String> = lines.into_keys().collect();
    for source in merged {
        let Value::Map(more) = source.value else {
            return Err(source.problem("only maps can be merged with `<<`").help("point the alias at a map"));
        };
        entries.extend(more.into_iter().filter(|(key, _)| taken.insert(key.text().unwrap_or_default().to_owned())));
    }
    Ok(Value::Map(entries))
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}

/// `text` is the part of the file around the error, from the line `first_line` on.
pub(super) fn syntax_problem(text: &str, first_line: usize, error: &ScanError) -> Problem {
    let at = position(error.marker());
    // The parser may notice such a slip one line before or after it.
    let mut nearby = text.lines().zip(first_line..).skip(at.line.saturating_sub(first_line + 1)).take(3);
    nearby.find_map(|(line, number)| invisible_slip(line, number)).unwrap_or_else(|| {
        Problem::new(format!("not valid YAML: {}", error.info()))
            .help("check the indentation, brackets and quotes here and just before")
            .at(at)
    })
}

/// What editors, and copying from a page, leave in a line.
fn invisible_slip(line: &str, number: usize) -> Option<Problem> {
    let indent = &line[..line.len() - line.trim_start().len()];
    let (offset, message, help) = if let Some(tab) = indent.find('\t') {
        (tab, "this line is indented with a tab", "YAML needs spaces")
    } else if let Some(odd) = line.find(|c: char| c.is_whitespace() && !c.is_ascii()) {
        (odd, "this is a no-break or wide space", "type an ordinary space in its place")
    } else if line.starts_with("```") {
        (0, "this is a Markdown fence", "remove it")
    } else {
        return None;
    };
    Some(Problem::new(message).help(help).at(Position { line: number, column: line[..offset].chars().count() + 1 }))
}
