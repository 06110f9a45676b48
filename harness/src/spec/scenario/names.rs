//! Kubernetes' rules for names, checked early so that a slip does not cost a cluster start.

use crate::spec::yaml::{Node, Problem};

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

/// Checks a finalizer of a built-in kind.
pub(crate) fn check_finalizer(name: &str, place: &Node) -> Result<(), Problem> {
    check_key("finalizer", name, place)?;
    if name.contains('/') || ["kubernetes", "orphan", "foregroundDeletion"].contains(&name) {
        return Ok(());
    }
    let problem = place.find(name).problem(format!("the finalizer `{name}` has no domain"));
    Err(problem.help(format!("write it like example.com/{name}")))
}

/// Checks a kind as far as that can be done without a cluster.
pub(crate) fn check_kind(api_version: Option<&str>, kind: &str, place: &Node) -> Result<(), Problem> {
    const CORE: &str = "Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume \
        PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount";
    let at = place.find(kind).at;
    match api_version {
        Some("v1") if !CORE.split(' ').any(|it| it == kind) => {
            Err(Problem::unknown("kind", kind, CORE.split(' ')).at(at))
        }
        _ if !kind.starts_with(|c: char| c.is_ascii_uppercase()) => {
            Err(Problem::new(format!("`{kind}` is not a kind")).at(at).help("start it with a capital, as in `Node`"))
        }
        _ => Ok(()),
    }
}

fn check_key(sort: &str, key: &str, place: &Node) -> Result<(), Problem> {
    match key.split_once('/') {
        Some((domain, name)) if is_subdomain(domain) && is_label_word(name) => Ok(()),
        None if is_label_word(key) => Ok(()),
        _ => Err(place.find(key).problem(format!("{key:?} is not a {sort}")).help("write it like example.com/name")),
    }
}

pub(crate) fn check_label(key: &str, value: &str, place: &Node) -> Result<(), Problem> {
    check_key("label key", key, place)?;
    if value.is_empty() || is_label_word(value) {
        return Ok(());
    }
    let help = "use at most 63 letters, digits, `-`, `_` and `.`";
    Err(place.find(value).problem(format!("{value:?} is not a label value")).help(help))
}
