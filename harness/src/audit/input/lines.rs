//! Yields the characters of one YAML document, whose end may be unmarked.

use std::cell::{Cell, RefCell};

use super::buffer::{Buffer, MAX_OBJECT_BYTES, too_large};
use super::{BadInput, documents};

/// State shared with the caller, since the parser owns the [`Lines`].
#[derive(Default)]
pub(super) struct Progress {
    /// Bytes read since the last object was emitted.
    pub bytes: Cell<usize>,
    /// Why the text ended early.
    pub failure: RefCell<Option<BadInput>>,
    /// The last line that had a tab or an odd space in its indentation.
    pub odd_indent: Cell<Option<usize>>,
}

pub(super) struct Lines<'a, 'input> {
    buffer: &'a mut Buffer<'input>,
    progress: &'a Progress,
    line: String,
    offset: usize,
    /// Whether the document is in brackets, as `-o kyaml` prints it.
    is_flow: bool,
    has_api_version: bool,
    ended: bool,
}

impl<'a, 'input> Lines<'a, 'input> {
    pub fn new(buffer: &'a mut Buffer<'input>, progress: &'a Progress) -> Self {
        let is_flow = matches!(buffer.rest().trim_ascii_start().first(), Some(b'{' | b'['));
        Self { buffer, progress, line: String::new(), offset: 0, is_flow, has_api_version: false, ended: false }
    }

    fn advance(&mut self) -> Result<bool, BadInput> {
        let length = self.buffer.next_line()?;
        let bytes = &self.buffer.rest()[..length];
        // Outputs that are appended to one file have no `---` between them.
        let is_next_output = if self.is_flow {
            self.line.trim_end() == "}" && !matches!(bytes.trim_ascii_start().first(), Some(b']' | b'}' | b','))
        } else {
            bytes.starts_with(b"{")
                || (bytes.starts_with(b"apiVersion:") && std::mem::replace(&mut self.has_api_version, true))
        };
        if length == 0 || (!self.line.is_empty() && (is_next_output || documents::ends_document(bytes))) {
            return Ok(false);
        }
        let number = self.buffer.line;
        let line = str::from_utf8(bytes).ok().filter(|line| !line.contains('\0'));
        line.ok_or_else(|| BadInput::not_text().on(number))?.clone_into(&mut self.line);
        if self.line.trim_start_matches(' ').starts_with(['\t', '\u{a0}']) {
            self.progress.odd_indent.set(Some(number));
        }
        self.progress.bytes.update(|bytes| bytes + length);
        if self.progress.bytes.get() > MAX_OBJECT_BYTES {
            return Err(too_large().on(number));
        }
        self.buffer.take(length);
        self.offset = 0;
        Ok(true)
    }
}

impl Iterator for Lines<'_, '_> {
    type Item = char;

    #[inline]
    fn next(&mut self) -> Option<char> {
        if self.offset == self.line.len() && !self.ended {
            self.ended = !self.advance().unwrap_or_else(|error| {
                self.progress.failure.replace(Some(error));
                false
            });
        }
        let character = self.line.get(self.offset..).filter(|_| !self.ended)?.chars().next()?;
        self.offset += character.len_utf8();
        Some(character)
    }
}
