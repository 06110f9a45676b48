//! Standard output and standard error. No line on them is a workflow command, and a failed write is no panic.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

use crate::model::error::{Error, Result};
use crate::report::{defused, printable};

static LOST: OnceLock<Error> = OnceLock::new();

/// Prints a line of results.
pub(super) fn say(text: impl Display) {
    note(writeln!(io::stdout(), "{}", defused(&text.to_string())));
}

/// Prints a notice on standard error.
pub(super) fn tell(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", defused(&printable(&text.to_string())));
}

/// Records a failed write to standard output. A closed pipe, as with `head`, is not a failure.
pub(super) fn note(written: io::Result<()>) {
    if let Err(error) = written
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        LOST.get_or_init(|| Error::environment(format!("cannot write to standard output: {error}")));
    }
}

/// Fails if any results were lost.
pub(super) fn finish() -> Result<()> {
    note(io::stdout().flush());
    LOST.get().cloned().map_or(Ok(()), Err)
}
