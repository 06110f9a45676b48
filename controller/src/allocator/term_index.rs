//! Finds the selector terms that a node may match, without trying each.

use std::collections::HashMap;

use super::selector::{Labels, NAME_KEY, Term};

#[derive(Default)]
struct TermsOfKey {
    any_value: Vec<usize>,
    by_value: HashMap<String, Vec<usize>>,
}

/// Terms are identified by their index in the input.
#[derive(Default)]
pub(super) struct TermIndex {
    by_key: HashMap<String, TermsOfKey>,
    /// Terms that require no label.
    others: Vec<usize>,
}

impl TermIndex {
    /// Each term is indexed by its rarest required label.
    pub(super) fn new<'a>(terms: impl Iterator<Item = &'a Term> + Clone) -> Self {
        let mut sharers: HashMap<_, usize> = HashMap::new();
        terms.clone().flat_map(Term::required_labels).for_each(|label| *sharers.entry(label).or_default() += 1);
        let mut index = Self::default();
        for (place, term) in terms.enumerate() {
            let Some((key, values)) = term.required_labels().min_by_key(|label| sharers[label]) else {
                index.others.push(place);
                continue;
            };
            let of_key = index.by_key.entry(key.to_owned()).or_default();
            match values {
                Some(values) => values.iter().for_each(|it| of_key.by_value.entry(it.clone()).or_default().push(place)),
                None => of_key.any_value.push(place),
            }
        }
        index
    }

    /// A sorted superset of the matching terms.
    pub(super) fn shortlist(&self, name: &str, labels: &Labels) -> Vec<usize> {
        let mut places = self.others.clone();
        for (key, value) in labels.iter().chain([(NAME_KEY, name)]) {
            if let Some(of_key) = self.by_key.get(key) {
                places.extend(of_key.any_value.iter().chain(of_key.by_value.get(value).into_iter().flatten()));
            }
        }
        places.sort_unstable();
        places
    }
}
