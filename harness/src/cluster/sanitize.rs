//! Makes the API server's JSON safe for our parsers, so that one odd object cannot fail a whole list.
//!
//! The API server keeps `managedFields` much as a client sent them: with bytes that are not UTF-8, thousands of levels,
//! or a time that jiff cannot hold. The harness has no use for them, so they are emptied.

use bytes::Bytes;
use encoding_rs::{Decoder, UTF_8};
use http::Response;
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;
use hyper::body::Body;

/// serde_json gives up at 128, which a custom resource may exceed too.
const MAX_DEPTH: usize = 100;
const MANAGED_FIELDS: &[u8] = b"managedFields";

/// Sanitizes a body as it arrives, if it is JSON.
pub(super) fn response<B: Body<Data = Bytes>>(
    response: Response<B>,
) -> Response<impl Body<Data = Bytes, Error = B::Error>> {
    let is_json = response.headers().get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/json"));
    let mut sanitizer = Sanitizer::new();
    response.map(|body| {
        body.map_frame(move |frame| frame.map_data(|data| if is_json { sanitizer.feed(&data).into() } else { data }))
    })
}

pub(crate) fn document(json: &[u8]) -> Vec<u8> {
    Sanitizer::new().feed(json)
}

/// Replaces bytes that are not UTF-8, and empties `managedFields` and whatever is nested too deep.
struct Sanitizer {
    decoder: Decoder,
    place: Place,
    /// The start of the last string, until a comma or a bracket shows that it is not the key of what comes next.
    key: Vec<u8>,
    depth: usize,
    /// The depth of the list or map that is being emptied.
    emptying: Option<usize>,
}

#[derive(Clone, Copy)]
enum Place {
    Structure,
    String,
    Escape,
}

impl Sanitizer {
    fn new() -> Self {
        let decoder = UTF_8.new_decoder_without_bom_handling();
        Self { decoder, place: Place::Structure, key: Vec::new(), depth: 0, emptying: None }
    }

    /// A piece may end anywhere, even within a character.
    fn feed(&mut self, piece: &[u8]) -> Vec<u8> {
        let mut text = String::with_capacity(self.decoder.max_utf8_buffer_length(piece.len()).unwrap_or_default());
        // With that capacity it takes the whole piece.
        let _ = self.decoder.decode_to_string(piece, &mut text, false);
        let mut bytes = text.into_bytes();
        bytes.retain(|&byte| self.keeps(byte));
        bytes
    }

    fn keeps(&mut self, byte: u8) -> bool {
        let was_emptying = self.emptying.is_some();
        match (self.place, byte) {
            (Place::Escape, _) => self.place = Place::String,
            (Place::String, b'"') => self.place = Place::Structure,
            (Place::String, b'\\') => self.place = Place::Escape,
            (Place::String, _) if self.key.len() <= MANAGED_FIELDS.len() => self.key.push(byte),
            (Place::Structure, b'"') => {
                self.place = Place::String;
                self.key.clear();
            }
            (Place::Structure, b'{' | b'[') => {
                self.depth += 1;
                if self.depth > MAX_DEPTH || (byte == b'[' && self.key == MANAGED_FIELDS) {
                    self.emptying.get_or_insert(self.depth);
                }
                self.key.clear();
            }
            (Place::Structure, b'}' | b']') => {
                self.emptying.take_if(|depth| *depth == self.depth);
                self.depth = self.depth.saturating_sub(1);
            }
            (Place::Structure, b',') => self.key.clear(),
            _ => {}
        }
        // The brackets themselves stay.
        !(was_emptying && self.emptying.is_some())
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(b"{\"a\": \"caf\xe9 caf\xc3\xa9\"}\n", "{\"a\": \"caf\u{fffd} café\"}\n")]
    #[case(br#"{"managedFields": [{"]\"\\": [1]}], "b": [2]}"#, r#"{"managedFields": [], "b": [2]}"#)]
    #[case("[".repeat(500) + &"]".repeat(500), "[".repeat(101) + &"]".repeat(101))]
    fn the_result_is_the_same_wherever_a_piece_ends(#[case] json: impl AsRef<[u8]>, #[case] wanted: String) {
        for size in 1..=json.as_ref().len() {
            let mut sanitizer = Sanitizer::new();
            let result = Vec::from_iter(json.as_ref().chunks(size).flat_map(|piece| sanitizer.feed(piece)));
            assert_eq!(String::from_utf8(result).unwrap(), wanted);
        }
    }

    #[rstest]
    #[case(r#"{"labels": {"managedFields": "a"}, "managedFields2": [1]}"#)]
    #[case(r#"["managedFields", [1], "\"managedFields\": [1]"]"#)]
    fn look_alikes_of_managed_fields_stay(#[case] json: &str) {
        assert_eq!(document(json.as_bytes()), json.as_bytes());
    }
}
