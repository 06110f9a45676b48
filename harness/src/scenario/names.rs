//! Kubernetes' rules for names, checked early so that a slip does not cost a cluster start.

use crate::yaml::{Node, Problem};

fn is_word(text: &str, longest: usize, edge: fn(char) -> bool, inner: &str) -> bool {
    text.len() <= longest
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || inner.contains(c))
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_word(part, 253, |c| matches!(c, 'a'..='z' | '0'..='9'), "-"))
}

fn is_label_word(text: &str) -> bool {
    is_word(text, 63, |c| c.is_ascii_alphanumeric(), "-_.")
}

/// Checks the name of an object, or of anything that becomes a folder.
pub(crate) fn check_name(sort: &str, name: &str, place: &Node) -> Result<(), Problem> {
    if is_subdomain(name) {
        return Ok(());
    }
    Err(place
        .find(name)
        .problem(format!("{name:?} cannot name a {sort}"))
        .help("use lower-case letters, digits, `-` and `.`, with a letter or digit at each end"))
}

/// Checks a label's key, or a finalizer.
pub(super) fn check_key(sort: &str, key: &str, place: &Node) -> Result<(), Problem> {
    match key.split_once('/') {
        Some((domain, name)) if is_subdomain(domain) && is_label_word(name) => Ok(()),
        None if is_label_word(key) => Ok(()),
        _ => Err(place.find(key).problem(format!("{key:?} is not a {sort}")).help("write it like example.com/name")),
    }
}

pub(super) fn check_label(key: &str, value: &str, place: &Node) -> Result<(), Problem> {
    check_key("label key", key, place)?;
    if value.is_empty() || is_label_word(value) {
        return Ok(());
    }
    let help = "use at most 63 letters, digits, `-`, `_` and `.`";
    Err(place.find(value).problem(format!("{value:?} is not a label value")).help(help))
}
