//! Reads lists of Kubernetes objects that are too large to hold, one object at a time.

use std::cell::RefCell;
use std::io::Read;

use saphyr_parser::{Parser, ScanError};

use super::decoder::Decoder;
use super::{Node, Problem, json, parse};

/// Which parts of a value are wanted. The others are checked for syntax alone, and read as null.
#[derive(Clone, Copy)]
pub(crate) enum Keep {
    All,
    Nothing,
    /// These fields of a map, or of each map in a list.
    Fields(&'static [(&'static str, Keep)]),
    /// An object with these fields, or a list of such, bare or under `items`. A list hands its items out one by one.
    Objects(&'static [(&'static str, Keep)]),
}

impl Keep {
    pub(super) fn field(self, key: &Node) -> Self {
        match (self, key.text()) {
            (Self::Objects(_), Some("items")) => self,
            (Self::Objects(fields) | Self::Fields(fields), Some("<<")) => Self::Fields(fields),
            (Self::Objects(fields) | Self::Fields(fields), key) => {
                fields.iter().find(|(name, _)| Some(*name) == key).map_or(Self::Nothing, |(_, keep)| *keep)
            }
            (Self::All | Self::Nothing, _) => self,
        }
    }

    pub(super) fn hands_out_items(self) -> bool {
        matches!(self, Self::Objects(_))
    }
}

/// Gives `visit` each document of YAML or JSON, after the items that it hands out.
pub(crate) fn stream(
    input: &mut dyn Read,
    keep: Keep,
    mut visit: impl FnMut(Node) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let decoder = RefCell::new(Decoder::new(input));
    let mut sink = |node| {
        decoder.borrow_mut().end_object();
        visit(node)
    };
    let is_json = json::starts(decoder.borrow().piece().0);
    let result = if is_json {
        json::parse(&decoder, keep, &mut sink)
    } else {
        let explain = |error: &ScanError| {
            let decoder = decoder.borrow();
            let (text, first_line) = decoder.piece();
            parse::syntax_problem(text, first_line, error)
        };
        let characters = std::iter::from_fn(|| decoder.borrow_mut().next_char());
        parse::parse(Parser::new_from_iter(characters), &explain, keep, &mut sink)
    };
    // To a parser, text that could not be read looks like text that ends.
    decoder.into_inner().failure.map_or(result, Err)
}
