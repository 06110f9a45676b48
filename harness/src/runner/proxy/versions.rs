//! Finds the highest `resourceVersion` in a list or a watch, without decoding its objects.

use memchr::memmem;

use super::encoding::Encoding;

const KEY: &[u8] = b"resourceVersion";
/// A key, its separators and the longest number.
const OVERLAP: usize = 48;

pub(super) struct VersionScanner {
    is_protobuf: bool,
    /// The end of the earlier chunks, as a version may straddle two.
    tail: Vec<u8>,
}

impl VersionScanner {
    pub fn new(encoding: Encoding) -> Self {
        Self { is_protobuf: encoding == Encoding::Protobuf, tail: Vec::new() }
    }

    pub fn highest(&mut self, chunk: &[u8]) -> Option<u64> {
        self.tail.drain(..self.tail.len().saturating_sub(OVERLAP));
        self.tail.extend_from_slice(chunk);
        let bytes = &self.tail[..];
        if !self.is_protobuf {
            return memmem::find_iter(bytes, KEY).filter_map(|at| after_key(&bytes[at + KEY.len()..])).max();
        }
        // It is field 6 of ObjectMeta, before field 7, and field 2 of ListMeta, between fields 1 and 3.
        let of_objects = memchr::memchr_iter(0x32, bytes).filter_map(|at| string_field(&bytes[at + 1..], 0x38));
        of_objects
            .chain(memmem::find_iter(bytes, b"\x0a\x00\x12").filter_map(|at| string_field(&bytes[at + 3..], 0x1a)))
            .max()
    }
}

/// In JSON and CBOR. A backslash shows a key that is only quoted, as in an annotation.
fn after_key(bytes: &[u8]) -> Option<u64> {
    let start = bytes.iter().take(5).take_while(|&&byte| byte != b'\\').position(u8::is_ascii_digit)?;
    let length = bytes[start..].iter().position(|byte| !byte.is_ascii_digit())?;
    str::from_utf8(&bytes[start..start + length]).ok()?.parse().ok()
}

fn string_field(bytes: &[u8], next_tag: u8) -> Option<u64> {
    let (&length, rest) = bytes.split_first()?;
    let (digits, rest) = rest.split_at_checked(length.into())?;
    str::from_utf8(digits).ok().filter(|_| length <= 20 && rest.first() == Some(&next_tag))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::json(false, br#"{"resourceVersion":"7","a":"{\"resourceVersion\":\"99\"}","b":{"resourceVersion": "12"}}"#)]
    #[case::cbor(false, b"\x4fresourceVersion\x4212\x44name")]
    #[case::protobuf_object(true, b"\x2a\x01u\x32\x0212\x38\x00\x12\x0299\x1a")]
    #[case::protobuf_list(true, b"\x0a\x08\x0a\x00\x12\x0212\x1a\x00")]
    fn finds_the_version_wherever_a_chunk_ends(#[case] is_protobuf: bool, #[case] bytes: &[u8]) {
        for cut in 0..bytes.len() {
            let mut scanner = VersionScanner { is_protobuf, tail: Vec::new() };
            assert_eq!(scanner.highest(&bytes[..cut]).max(scanner.highest(&bytes[cut..])), Some(12), "cut at {cut}");
        }
    }
}
