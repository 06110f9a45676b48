//! A sliding buffer over a file of any size.

use std::io::Read;

use super::BadInput;

const PIECE_BYTES: usize = 1 << 20;
/// An object is held whole while it is read, so this bounds memory.
pub(super) const MAX_OBJECT_BYTES: usize = 16 << 20;

pub(super) struct Buffer<'a> {
    input: &'a mut dyn Read,
    bytes: Vec<u8>,
    taken: usize,
    /// The line on which [`rest`](Self::rest) starts.
    pub line: usize,
    /// Whether [`rest`](Self::rest) reaches the end of the file.
    pub ended: bool,
}

impl<'a> Buffer<'a> {
    pub fn new(input: &'a mut dyn Read) -> Self {
        Self { input, bytes: Vec::new(), taken: 0, line: 1, ended: false }
    }

    pub fn rest(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }

    pub fn take(&mut self, length: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.rest()[..length]).count();
        self.taken += length;
    }

    /// Reads on until [`rest`](Self::rest) has this many bytes, or all that there are.
    pub fn look_ahead(&mut self, length: usize) -> Result<(), BadInput> {
        if self.ended || self.rest().len() >= length {
            return Ok(());
        }
        self.bytes.drain(..self.taken);
        self.taken = 0;
        let wanted = length + PIECE_BYTES - self.bytes.len();
        let read = (&mut self.input).take(wanted as u64).read_to_end(&mut self.bytes);
        self.ended = read.map_err(|error| BadInput::unreadable(&error))? < wanted;
        Ok(())
    }

    /// Widens the window, for an object that does not end in it.
    pub fn grow(&mut self) -> Result<(), BadInput> {
        let length = self.rest().len();
        if length > MAX_OBJECT_BYTES {
            return Err(too_large().on(self.line));
        }
        self.look_ahead((length * 2).clamp(1, MAX_OBJECT_BYTES + 1))
    }

    /// The length of the next line with its end, which is 0 at the end of the file.
    pub fn next_line(&mut self) -> Result<usize, BadInput> {
        loop {
            match memchr::memchr2(b'\n', b'\r', self.rest()) {
                Some(end) if self.rest()[end..].starts_with(b"\r\n") => return Ok(end + 2),
                Some(end) if end + 1 < self.rest().len() => return Ok(end + 1),
                _ if self.ended => return Ok(self.rest().len()),
                _ => self.grow()?,
            }
        }
    }

    /// The next byte that is not white space, which is not taken.
    pub fn next_token(&mut self) -> Result<Option<u8>, BadInput> {
        loop {
            self.look_ahead(1)?;
            self.take(self.rest().len() - self.rest().trim_ascii_start().len());
            if self.ended || !self.rest().is_empty() {
                return Ok(self.rest().first().copied());
            }
        }
    }

    /// Takes empty lines, and leaves the indentation of the first that is not.
    pub fn skip_empty_lines(&mut self) -> Result<(), BadInput> {
        loop {
            self.look_ahead(PIECE_BYTES / 4)?;
            let blank = &self.rest()[..self.rest().len() - self.rest().trim_ascii_start().len()];
            match memchr::memrchr2(b'\n', b'\r', blank) {
                Some(end) => self.take(end + 1),
                None => return Ok(()),
            }
        }
    }
}

pub(super) fn too_large() -> BadInput {
    let message = format!("one object is larger than {} MiB", MAX_OBJECT_BYTES >> 20);
    BadInput::new(message, "give a list as kubectl prints it")
}
