//! The text of a file of any size, a piece at a time.

use std::io::Read;

use encoding_rs::DecoderResult;

use super::source::detect_encoding;
use super::{Position, Problem};

const PIECE_BYTES: u64 = 1 << 20;
/// Parsers hold on to what they have not handed out yet, so this bounds their memory.
const MAX_OBJECT_BYTES: usize = 16 << 20;

pub(super) struct Decoder<'a> {
    input: &'a mut dyn Read,
    /// Chosen by the first piece.
    encoding: Option<encoding_rs::Decoder>,
    piece: String,
    /// The line on which `piece` starts.
    first_line: usize,
    offset: usize,
    /// Where the last byte that was taken stands.
    pub at: Position,
    object_bytes: usize,
    ended: bool,
    /// Why the text ended early.
    pub failure: Option<Problem>,
}

impl<'a> Decoder<'a> {
    pub fn new(input: &'a mut dyn Read) -> Self {
        let at = Position { line: 1, column: 0 };
        let piece = String::new();
        let mut decoder = Self {
            input,
            encoding: None,
            piece,
            first_line: 1,
            offset: 0,
            at,
            object_bytes: 0,
            ended: false,
            failure: None,
        };
        decoder.refill();
        decoder
    }

    /// The piece that is being read, and the line on which it starts.
    pub fn piece(&self) -> (&str, usize) {
        (&self.piece, self.first_line)
    }

    /// Notes that all the text so far has been dealt with.
    pub fn end_object(&mut self) {
        self.object_bytes = 0;
    }

    #[inline]
    pub fn next_byte(&mut self) -> Option<u8> {
        if self.offset == self.piece.len() {
            self.refill();
        }
        let byte = *self.piece.as_bytes().get(self.offset)?;
        self.offset += 1;
        self.at.column += 1;
        if byte == b'\n' {
            self.at = Position { line: self.at.line + 1, column: 0 };
        }
        Some(byte)
    }

    #[inline]
    pub fn next_char(&mut self) -> Option<char> {
        let byte = self.next_byte()?;
        if byte.is_ascii() {
            return Some(byte.into());
        }
        let character = self.piece[self.offset - 1..].chars().next()?;
        self.offset += character.len_utf8() - 1;
        Some(character)
    }

    #[cold]
    fn refill(&mut self) {
        if self.ended {
            return;
        }
        self.object_bytes += self.piece.len();
        self.piece.clear();
        (self.offset, self.first_line) = (0, self.at.line);
        if let Err(problem) = self.decode_piece() {
            let line = self.first_line + self.piece.matches('\n').count();
            self.piece.clear();
            (self.ended, self.failure) = (true, Some(problem.at(Position { line, column: 1 })));
        }
    }

    /// After an error, `piece` holds the text before it.
    fn decode_piece(&mut self) -> Result<(), Problem> {
        if self.object_bytes > MAX_OBJECT_BYTES {
            return Err(Problem::new(format!("one object is larger than {} MiB", MAX_OBJECT_BYTES >> 20))
                .help("give a list as kubectl prints it; large JSON must have no comments"));
        }
        let mut bytes = Vec::new();
        let read = (&mut self.input).take(PIECE_BYTES).read_to_end(&mut bytes);
        let length = read.map_err(|error| Problem::new(format!("cannot read it: {error}")).help("check the path"))?;
        self.ended = (length as u64) < PIECE_BYTES;
        let decoder = self.encoding.get_or_insert_with(|| detect_encoding(&bytes).0.new_decoder_with_bom_removal());
        self.piece.reserve(decoder.max_utf8_buffer_length_without_replacement(length).unwrap_or_default());
        let (result, _) = decoder.decode_to_string_without_replacement(&bytes, &mut self.piece, self.ended);
        let zero = self.piece.find('\0').inspect(|&zero| self.piece.truncate(zero));
        if result != DecoderResult::InputEmpty || zero.is_some() {
            let message = format!("this is not {} text", decoder.encoding().name());
            return Err(Problem::new(message).help("save the file as UTF-8"));
        }
        Ok(())
    }
}
