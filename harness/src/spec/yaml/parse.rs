//! From text to [`Node`]s. serde-saphyr resolves aliases and merge keys, and holds a file to the limits.

use std::collections::HashMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, Location, MessageFormatter, NonFiniteFloatPolicy, Spanned, UserMessageFormatter,
};

use super::{Node, Position, Problem, Value};

const MOST_LEVELS: usize = 100;
/// The keys, values, lists and maps that one file may expand to.
pub(crate) const MOST_VALUES: usize = 1_000_000;
/// The text that one file may expand to.
pub(crate) const MOST_BYTES: usize = 64 << 20;

/// In a debug build, the parser needs more for [`MOST_LEVELS`] than the stack of an ordinary thread has.
const STACK_BYTES: usize = 64 << 20;

pub(super) fn documents(text: &str) -> Result<Vec<Node>, Problem> {
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || parse(text));
        let parser = parser.map_err(|error| Problem::new(format!("cannot start a thread to read it: {error}")))?;
        parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn parse(text: &str) -> Result<Vec<Node>, Problem> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MOST_LEVELS,
            max_nodes: MOST_VALUES,
            max_total_scalar_bytes: MOST_BYTES,
            // These follow from the three above.
            max_events: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            max_documents: MOST_VALUES,
            enforce_alias_anchor_ratio: false,
        },
        // `entries` refuses them, and can name both lines.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        ignore_binary_tag_for_string: true,
        emit_comments: false,
        with_snippet: false,
    };
    let documents: Vec<Spanned<Parsed>> =
        serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| explain(&error, text))?;
    documents.into_iter().map(|document| node(document, text)).collect()
}

enum Parsed {
    Text(String),
    /// A number, a boolean or null. Its spelling is taken from the file, since `1.10` and `007` may be names.
    Bare,
    List(Vec<Spanned<Parsed>>),
    Map(Vec<(Spanned<Parsed>, Spanned<Parsed>)>),
}

fn node(Spanned { value, defined, .. }: Spanned<Parsed>, file: &str) -> Result<Node, Problem> {
    let value = match value {
        Parsed::Text(text) => Value::Scalar { text, quoted: true },
        Parsed::Bare => {
            let (start, length) = defined.span().byte_offset().zip(defined.span().byte_len()).unwrap_or_default();
            let text = file.get(start as usize..(start + length) as usize).unwrap_or_default();
            Value::Scalar { text: text.trim_matches(['"', '\'']).into(), quoted: false }
        }
        Parsed::List(items) => Value::List(items.into_iter().map(|item| node(item, file)).collect::<Result<_, _>>()?),
        Parsed::Map(pairs) => Value::Map(entries(pairs, file)?),
    };
    Ok(Node { at: position(defined), value })
}

fn entries(pairs: Vec<(Spanned<Parsed>, Spanned<Parsed>)>, file: &str) -> Result<Vec<(Node, Node)>, Problem> {
    let mut lines = HashMap::new();
    let entry = |(key, value)| {
        let key = node(key, file)?;
        let no_word = || key.problem("a key must be a word").help("put text that starts with `{{` in quotes");
        if let Some(first) = lines.insert(key.text().ok_or_else(no_word)?.to_owned(), key.at.line) {
            let help = format!("it is also on line {first}; keep one of them");
            return Err(key.problem(format!("duplicate key `{key}`")).help(help));
        }
        Ok((key, node(value, file)?))
    };
    pairs.into_iter().map(entry).collect()
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(yaml: D) -> Result<Self, D::Error> {
        yaml.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! bare {
    ($($visit:ident($($type:ty)?))*) => {$(
        fn $visit<E>(self $(, _: $type)?) -> Result<Parsed, E> {
            Ok(Parsed::Bare)
        }
    )*};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Parsed;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    bare! { visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) }

    fn visit_str<E>(self, text: &str) -> Result<Parsed, E> {
        Ok(Parsed::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Parsed::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Parsed::Map)
    }
}

fn position(location: Location) -> Position {
    Position { line: location.line() as usize, column: location.column() as usize }
}

pub(crate) fn too_large(what: &str) -> Problem {
    Problem::new(format!("{what} expands to more than {MOST_VALUES} values or {} MiB of text", MOST_BYTES >> 20))
}

fn explain(error: &Error, text: &str) -> Problem {
    let at = error.location().map_or(Position { line: 1, column: 1 }, position);
    let problem = match error {
        Error::AliasError { error, .. } => return explain(error, text),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            Problem::new(format!("values are nested more than {MOST_LEVELS} deep")).help("flatten the structure")
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            too_large("this file").help("split it, or use fewer aliases")
        }
        Error::RecursiveReferencesRequireWeakTypes { .. } => {
            Problem::new("this alias is inside its own anchor").help("write the value out")
        }
        Error::MergeValueNotMapOrSeqOfMaps { .. } => {
            Problem::new("only maps can be merged with `<<`").help("point the alias at a map")
        }
        _ => {
            // The parser may notice such a slip one line before or after it.
            let mut nearby = text.lines().zip(1..).skip(at.line.saturating_sub(2)).take(3);
            nearby.find_map(|(line, number)| invisible_slip(line, number)).unwrap_or_else(|| {
                Problem::new(format!("not valid YAML: {}", UserMessageFormatter.format_message(error)))
                    .help("check the indentation, brackets and quotes here and just before")
            })
        }
    };
    problem.at(at)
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
