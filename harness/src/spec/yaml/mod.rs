//! The one place that reads YAML (and so JSON, which is YAML too).
//!
//! Scalars stay text until a type asks for them, so `no` can name a node and `"8"` can be a number, and every value
//! remembers where it stood.

mod de;
mod flow;
mod node;
mod parse;
mod problem;
mod source;

pub(crate) use flow::{flow, unbraced};
pub(crate) use node::{Node, Value};
pub(crate) use parse::{MOST_BYTES, MOST_VALUES, too_large};
pub(crate) use problem::{Position, Problem, Problems, closest_name, did_you_mean};
pub(crate) use source::Source;

/// The format version of every file that the harness reads or writes.
pub(crate) const API_VERSION: &str = "ipamcheck/v1";

/// Checks a document's `apiVersion` and `kind`.
pub(crate) fn check_header(document: &Node, kind: &str) -> Result<(), Problem> {
    let header = format!("start the document with `apiVersion: {API_VERSION}` and `kind: {kind}`");
    for (field, wanted) in [("apiVersion", API_VERSION), ("kind", kind)] {
        match document.get(field) {
            None => return Err(document.problem(format!("`{field}` is missing")).help(header)),
            Some(found) if found.text() != Some(wanted) => {
                return Err(found.problem(format!("`{field}` is `{found}`, where `{wanted}` is needed")).help(header));
            }
            Some(_) => {}
        }
    }
    Ok(())
}
