//! A YAML value that knows its place.

use std::fmt;

use serde::de::DeserializeOwned;

use super::{Position, Problem, Problems};

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub at: Position,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Scalar { text: String, quoted: bool },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Value {
    pub const NULL: Self = Self::Scalar { text: String::new(), quoted: false };
}

impl Node {
    /// A word that stands in no file.
    pub fn word(text: &str) -> Self {
        Self { at: Position { line: 1, column: 1 }, value: Value::Scalar { text: text.into(), quoted: true } }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar { text, quoted: false } if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    /// The items of a list; nothing for anything else.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    /// The entries of a map; nothing for anything else.
    pub fn entries(&self) -> &[(Node, Node)] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|(name, _)| name.text() == Some(key)).map(|(_, value)| value)
    }

    /// The value under `key`, or this node: the nearest place for a message about that field.
    pub fn field(&self, key: &str) -> &Node {
        self.get(key).unwrap_or(self)
    }

    pub fn remove(&mut self, key: &str) -> Option<Node> {
        let Value::Map(entries) = &mut self.value else { return None };
        let index = entries.iter().position(|(name, _)| name.text() == Some(key))?;
        Some(entries.remove(index).1)
    }

    /// Calls `visit` on every scalar, keys included, and does not descend into what it puts there.
    pub fn visit_scalars(&mut self, visit: &mut impl FnMut(&mut Node)) {
        match &mut self.value {
            Value::Scalar { .. } => visit(self),
            Value::List(items) => items.iter_mut().for_each(|item| item.visit_scalars(visit)),
            Value::Map(entries) => entries.iter_mut().for_each(|(key, value)| {
                key.visit_scalars(visit);
                value.visit_scalars(visit);
            }),
        }
    }

    /// The first scalar inside that reads `text`, or this node: the nearest place for a message about that word.
    pub fn find(&self, text: &str) -> &Node {
        fn search<'a>(node: &'a Node, text: &str) -> Option<&'a Node> {
            if node.text() == Some(text) {
                return Some(node);
            }
            let mut children = node.items().iter().chain(node.entries().iter().map(|(_, value)| value));
            children.find_map(|child| search(child, text))
        }
        search(self, text).unwrap_or(self)
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message).at(self.at)
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        T::deserialize(self).map_err(|problem| problem.at(self.at))
    }

    /// Reads it as if each misspelt word were the one that was likely meant.
    pub fn read_as_meant<T: DeserializeOwned>(&self) -> Option<T> {
        const MOST_SLIPS: usize = 8;
        let mut mended = self.clone();
        for _ in 0..MOST_SLIPS {
            let Problem { at, meant, .. } = match mended.read() {
                Ok(value) => return Some(value),
                Err(problem) => problem,
            };
            let meant = Self::word(&meant?).value;
            mended.visit_scalars(&mut |word| {
                if Some(word.at) == at {
                    word.value = meant.clone();
                }
            });
        }
        None
    }

    /// Reads a struct, noting a problem for every bad field and not just for the first.
    pub fn read_fields<T: DeserializeOwned>(&self, problems: &mut Problems) -> Option<T> {
        let mut rest = self.clone();
        let mut intact = true;
        loop {
            let problem = match rest.read() {
                Ok(value) => return Some(value),
                Err(problem) => problem,
            };
            let is_about_the_whole = problem.at == Some(rest.at) && problem.unknown.is_none();
            let culprit = rest.entries().iter().rev().find(|(key, _)| Some(key.at) <= problem.at);
            let culprit = culprit.and_then(|(key, _)| key.text()).filter(|_| !is_about_the_whole).map(str::to_owned);
            // That the whole lacks a field which was misspelt or bad is not news.
            if intact || !is_about_the_whole {
                problems.push(problem);
            }
            rest.remove(&culprit.filter(|_| !problems.is_full())?);
            intact = false;
        }
    }
}

/// One line of flow-style YAML, for people. With `{:#}` it keeps its quotes, and so means the same when it is read again.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |node: &Node| if f.alternate() { format!("{node:#}") } else { node.to_string() };
        match &self.value {
            _ if f.alternate() && self.is_null() => f.write_str("null"),
            Value::Scalar { text, quoted }
                if f.alternate() && (*quoted || text.contains([',', '[', ']', '{', '}', '\n'])) =>
            {
                write!(f, "{}", serde_json::json!(text))
            }
            Value::Scalar { text, .. } if text.contains(|c: char| c.is_control() || ",[]{}".contains(c)) => {
                write!(f, "{text:?}")
            }
            Value::Scalar { text, .. } => f.write_str(text),
            Value::List(items) => {
                write!(f, "[{}]", items.iter().map(spell).collect::<Vec<_>>().join(", "))
            }
            Value::Map(entries) => {
                let entries: Vec<_> =
                    entries.iter().map(|(key, value)| format!("{}: {}", spell(key), spell(value))).collect();
                write!(f, "{{{}}}", entries.join(", "))
            }
        }
    }
}
