//! Cuts the bytes of a watch into its events, without decoding them.

use bytes::{Bytes, BytesMut};
use memchr::memmem;

use super::encoding::Encoding;

/// The type of an event is its first field in every encoding.
const TYPE_WITHIN: usize = 32;

pub(super) struct Events {
    encoding: Encoding,
    rest: BytesMut,
}

impl Events {
    pub fn new(encoding: Encoding) -> Self {
        Self { encoding, rest: BytesMut::new() }
    }

    /// The events that this piece completes.
    pub fn take(&mut self, piece: &[u8]) -> impl Iterator<Item = Bytes> + use<'_> {
        self.rest.extend_from_slice(piece);
        std::iter::from_fn(|| {
            let length = match self.encoding {
                Encoding::Json => memchr::memchr(b'\n', &self.rest)? + 1,
                Encoding::Protobuf => u32::from_be_bytes(*self.rest.first_chunk()?) as usize + 4,
                // CBOR has no frames, so each piece that arrives goes for one event.
                Encoding::Other => self.rest.len(),
            };
            (1..=self.rest.len()).contains(&length).then(|| self.rest.split_to(length).freeze())
        })
    }

    /// What came after the last whole event, such as a refusal with no line end.
    pub fn rest(self) -> Bytes {
        self.rest.freeze()
    }
}

pub(super) fn has_type(event: &[u8], word: &str) -> bool {
    memmem::find(&event[..event.len().min(TYPE_WITHIN)], word.as_bytes()).is_some()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(Encoding::Json, [&b"{\"a\":1}\n"[..], b"{}\n"])]
    #[case(Encoding::Protobuf, [&b"\0\0\0\x02\n\n"[..], b"\0\0\0\x01x"])]
    fn finds_the_same_events_wherever_a_piece_ends(#[case] encoding: Encoding, #[case] expected: [&[u8]; 2]) {
        let stream = expected.concat();
        for cut in 0..stream.len() {
            let mut events = Events::new(encoding);
            let mut found = Vec::from_iter(events.take(&stream[..cut]));
            found.extend(events.take(&stream[cut..]));
            assert_eq!(found, expected, "cut at {cut}");
        }
    }
}
