//! From text to [`Node`]s, with aliases and merge keys resolved, within limits.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StrInput};

use super::{Node, Position, Problem, Value};

const MAX_DEPTH: usize = 100;
/// What aliases and anchors may copy in one file, counted in bytes of memory.
const MAX_COPIED: usize = 64 << 20;

pub(super) fn documents(text: &str) -> Result<Vec<Node>, Problem> {
    let mut builder = Builder { text, parser: Parser::new_from_str(text), anchors: HashMap::new(), copied: 0 };
    let mut documents = Vec::new();
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (Event::Nothing | Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, at) => documents.extend(Some(builder.node(event, at, 0)?).filter(|node| !node.is_null())),
        }
    }
}

struct Builder<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    copied: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Position), Problem> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, position(&span.start))),
            Some(Err(error)) => Err(syntax_problem(self.text, &error)),
            None => Ok((Event::StreamEnd, Position { line: 1, column: 1 })),
        }
    }

    fn node(&mut self, event: Event<'a>, at: Position, depth: usize) -> Result<Node, Problem> {
        let (value, anchor) = match event {
            _ if depth > MAX_DEPTH => return Err(too_deep().at(at)),
            Event::Scalar(text, style, anchor, tag) => {
                let quoted = style != ScalarStyle::Plain || tag.is_some_and(|tag| tag.suffix == "str");
                (Value::Scalar { text: text.into_owned(), quoted }, anchor)
            }
            Event::SequenceStart(anchor, _) => (Value::List(self.children(depth)?), anchor),
            Event::MappingStart(anchor, _) => (map(self.children(depth)?)?, anchor),
            Event::Alias(anchor) => {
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

    fn children(&mut self, depth: usize) -> Result<Vec<Node>, Problem> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, _) => return Ok(children),
                (event, at) => children.push(self.node(event, at, depth + 1)?),
            }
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

fn too_deep() -> Problem {
    Problem::new(format!("values are nested more than {MAX_DEPTH} deep")).help("flatten the structure")
}

/// Pairs keys with values. Merged (`<<`) entries give way to those written out, and to those merged earlier.
fn map(children: Vec<Node>) -> Result<Value, Problem> {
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

fn syntax_problem(text: &str, error: &ScanError) -> Problem {
    let at = position(error.marker());
    // The parser may notice such a slip one line before or after it.
    let mut nearby = text.lines().zip(1..).skip(at.line.saturating_sub(2)).take(3);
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
