//! The one error type of the harness.

use std::fmt;

/// Whose fault an [`Error`] is, which decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Bad usage or a bad file. Exit code 2.
    Usage,
    /// The machine or the cluster broke. Exit code 3.
    Environment,
}

/// Something that kept the harness from judging. A target's failure is a verdict, not an error.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    pub(crate) cause: Cause,
}

/// What an error in the middle of a scenario says about it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    Breakage,
    /// It cannot be set up for this target on this cluster.
    Unsupported,
    /// This cluster rejects what it is about.
    Inexpressible,
    /// Its step asks for what no target could do.
    Mistake,
}

/// A result with the harness's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Usage, message: message.into(), help: None, cause: Cause::Breakage }
    }

    pub(crate) fn environment(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Environment, message: message.into(), help: None, cause: Cause::Breakage }
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::of(Cause::Unsupported, message)
    }

    pub(crate) fn of(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, ..Self::environment(message) }
    }

    /// Adds what the user can do about it.
    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.help {
            Some(help) => write!(f, "\n  help: {help}"),
            None => Ok(()),
        }
    }
}

// Tests print errors with `Debug`, and should get the readable form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Turns a foreign error into an environment [`Error`] that names what was being done.
pub(crate) trait Context<T> {
    /// `doing` completes the sentence "cannot ...".
    fn cannot(self, doing: impl fmt::Display) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn cannot(self, doing: impl fmt::Display) -> Result<T> {
        self.map_err(|error| Error::environment(format!("cannot {doing}: {}", with_causes(&error))))
    }
}

/// An error and its causes on one line, without those that it already quotes.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
