//! What a release promises: the files that users stored still open, and what the docs show still works.

mod docs;
mod stored;
