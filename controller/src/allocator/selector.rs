//! Node selectors, with the scheduler's semantics.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::crd::{NodeSelectorRequirement, NodeSelectorTerm};

/// The pseudo-label for the node's name. No real label has an empty key.
pub(super) const NAME_KEY: &str = "";

/// A node's labels, sorted by key.
#[derive(Default)]
pub(super) struct Labels(Box<[(Arc<str>, Arc<str>)]>);

impl Labels {
    pub(super) fn new(labels: &BTreeMap<String, String>, strings: &mut Interner) -> Self {
        Self(labels.iter().map(|(key, value)| (strings.intern(key), strings.intern(value))).collect())
    }

    pub(super) fn are(&self, labels: &BTreeMap<String, String>) -> bool {
        self.iter().eq(labels.iter().map(|(key, value)| (&**key, &**value)))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    fn get(&self, key: &str) -> Option<&str> {
        let index = self.0.binary_search_by(|(candidate, _)| (**candidate).cmp(key)).ok()?;
        Some(&self.0[index].1)
    }
}

/// Keeps one copy of the strings that thousands of nodes have in common.
#[derive(Default)]
pub(super) struct Interner {
    strings: HashSet<Arc<str>>,
    sweep_at: usize,
}

impl Interner {
    pub(super) fn intern(&mut self, text: &str) -> Arc<str> {
        if let Some(known) = self.strings.get(text) {
            return known.clone();
        }
        if self.strings.len() >= self.sweep_at {
            self.strings.retain(|string| Arc::strong_count(string) > 1);
            self.sweep_at = 2 * self.strings.len() + 64;
        }
        let string: Arc<str> = text.into();
        self.strings.insert(string.clone());
        string
    }
}

/// Requirements that must all hold. With none, it matches every node.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Term(Vec<(Subject, Test)>);

#[derive(Debug, PartialEq)]
enum Subject {
    Label(String),
    Name,
}

#[derive(Debug, PartialEq)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    Gt(i64),
    Lt(i64),
}

/// An invalid selector requirement.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum InvalidSelector {
    #[error("the operator {operator:?} with the values {values:?} is no valid requirement for {key:?}")]
    Requirement { key: String, operator: String, values: Vec<String> },
    #[error("matchFields supports only metadata.name with In or NotIn, not {key:?} with {operator:?}")]
    Field { key: String, operator: String },
}

impl Term {
    pub(super) fn new(term: &NodeSelectorTerm) -> Result<Self, InvalidSelector> {
        let labels =
            term.match_expressions.iter().map(|label| Ok((Subject::Label(label.key.clone()), Test::new(label)?)));
        let fields = term.match_fields.iter().map(|field| match Test::new(field)? {
            test @ (Test::In(_) | Test::NotIn(_)) if field.key == "metadata.name" => Ok((Subject::Name, test)),
            _ => Err(InvalidSelector::Field { key: field.key.clone(), operator: field.operator.clone() }),
        });
        labels.chain(fields).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn requirements(&self) -> usize {
        self.0.len()
    }

    /// The label keys that a node must have, each with its allowed values (`None` for any).
    pub(super) fn required_labels(&self) -> impl Iterator<Item = (&str, Option<&[String]>)> {
        self.0.iter().filter_map(|(subject, test)| {
            let key = if let Subject::Label(key) = subject { key } else { NAME_KEY };
            match test {
                Test::In(values) => Some((key, Some(&values[..]))),
                Test::Exists | Test::Gt(_) | Test::Lt(_) => Some((key, None)),
                Test::NotIn(_) | Test::DoesNotExist => None,
            }
        })
    }

    pub(super) fn matches(&self, name: &str, labels: &Labels) -> bool {
        self.0.iter().all(|(subject, test)| match subject {
            Subject::Label(key) => test.passes(labels.get(key)),
            Subject::Name => test.passes(Some(name)),
        })
    }

    /// Whether the term tests a label that the node lacks, and all its other requirements match.
    pub(super) fn depends_on_missing_label(&self, name: &str, labels: &Labels) -> bool {
        let mut is_open = false;
        let holds_so_far = self.0.iter().all(|(subject, test)| match subject {
            Subject::Label(key) if labels.get(key).is_none() => {
                is_open = true;
                true
            }
            Subject::Label(key) => test.passes(labels.get(key)),
            Subject::Name => test.passes(Some(name)),
        });
        holds_so_far && is_open
    }
}

impl Test {
    fn new(requirement: &NodeSelectorRequirement) -> Result<Self, InvalidSelector> {
        let NodeSelectorRequirement { key, operator, values } = requirement.clone();
        let test = match (operator.as_str(), values.as_slice()) {
            ("In", [_, ..]) => return Ok(Self::In(values)),
            ("NotIn", [_, ..]) => return Ok(Self::NotIn(values)),
            ("Exists", []) => Some(Self::Exists),
            ("DoesNotExist", []) => Some(Self::DoesNotExist),
            ("Gt", [bound]) => bound.parse().ok().map(Self::Gt),
            ("Lt", [bound]) => bound.parse().ok().map(Self::Lt),
            _ => None,
        };
        test.ok_or(InvalidSelector::Requirement { key, operator, values })
    }

    fn passes(&self, value: Option<&str>) -> bool {
        let is_among = |values: &[String]| value.is_some_and(|value| values.iter().any(|listed| listed == value));
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(values) => is_among(values),
            Self::NotIn(values) => !is_among(values),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Gt(bound) => number().is_some_and(|number| number > *bound),
            Self::Lt(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}
