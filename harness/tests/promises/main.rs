//! What a release promises: the files that users stored still open, and what the docs show still works.

#![cfg(test)]

#[path = "../common/mod.rs"]
mod common;
mod docs;
mod stored;
