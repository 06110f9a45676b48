//! Cuts JSON into single objects as it arrives, so that no whole list is ever in memory.

/// Collects each object that opens at a given depth. It checks no syntax: the parser of the pieces does.
pub(super) struct Framer {
    item_depth: usize,
    depth: usize,
    in_string: bool,
    escaped: bool,
    in_item: bool,
    /// For each bracket that is open outside the items, whether it is an array's.
    enclosing: Vec<bool>,
    item: Vec<u8>,
    envelope: Vec<u8>,
}

impl Framer {
    /// Yields the objects in the array of a list.
    pub(super) fn for_list() -> Self {
        Self::new(2)
    }

    /// Yields the events of a watch.
    pub(super) fn for_watch() -> Self {
        Self::new(0)
    }

    fn new(item_depth: usize) -> Self {
        Self {
            item_depth,
            depth: 0,
            in_string: false,
            escaped: false,
            in_item: false,
            enclosing: Vec::new(),
            item: Vec::new(),
            envelope: Vec::new(),
        }
    }

    /// Consumes `input` up to the end of the next item and returns that, or consumes all of it.
    pub(super) fn next_item(&mut self, input: &mut &[u8]) -> Option<&[u8]> {
        while !self.in_item {
            let (&byte, rest) = input.split_first()?;
            if byte == b'{' && self.is_between_items() {
                self.in_item = true;
                self.item.clear();
            } else {
                self.push_to_envelope(byte);
                *input = rest;
            }
        }
        let end = self.end_of_item(input);
        let (piece, rest) = input.split_at(end.unwrap_or(input.len()));
        self.item.extend_from_slice(piece);
        *input = rest;
        self.in_item = end.is_none();
        end.map(|_| self.item.as_slice())
    }

    /// All that lay round the items: for a list, the list with an empty array.
    pub(super) fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    fn is_between_items(&self) -> bool {
        !self.in_string && self.depth == self.item_depth && self.enclosing.last().is_none_or(|&is_array| is_array)
    }

    fn push_to_envelope(&mut self, byte: u8) {
        if self.is_between_items() && (byte == b',' || byte.is_ascii_whitespace()) {
            return;
        }
        self.envelope.push(byte);
        self.step(byte);
        self.enclosing.resize(self.depth, byte == b'[');
    }

    fn end_of_item(&mut self, input: &[u8]) -> Option<usize> {
        let last = input.iter().position(|&byte| {
            self.step(byte);
            self.depth == self.item_depth
        })?;
        Some(last + 1)
    }

    fn step(&mut self, byte: u8) {
        match (self.in_string, byte) {
            (true, _) if self.escaped => self.escaped = false,
            (true, b'\\') => self.escaped = true,
            (_, b'"') => self.in_string = !self.in_string,
            (false, b'{' | b'[') => self.depth += 1,
            (false, b'}' | b']') => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const ITEMS: [&str; 3] = [r#"{"a":"}]\"{","b":[{},{"items":[{}]}]}"#, r#"{"c":"\\"}"#, "{}"];

    fn items_of(framer: &mut Framer, text: &str, chunk_size: usize) -> Vec<String> {
        let mut items = Vec::new();
        for mut chunk in text.as_bytes().chunks(chunk_size) {
            while let Some(item) = framer.next_item(&mut chunk) {
                items.push(String::from_utf8(item.to_vec()).unwrap());
            }
        }
        items
    }

    #[rstest]
    #[case::built_in(r#"{"kind":"[{","metadata":{"x":{"y":1},"continue":"c"},"items":[@]}"#)]
    #[case::custom(r#"{"apiVersion":"v1","items":[@],"kind":"L","metadata":{"resourceVersion":"7"}}"#)]
    fn a_list_is_cut_the_same_wherever_its_chunks_end(#[case] shape: &str) {
        let text = shape.replace('@', &ITEMS.join(",\n "));
        for chunk_size in 1..=text.len() {
            let mut framer = Framer::for_list();
            assert_eq!(items_of(&mut framer, &text, chunk_size), ITEMS);
            assert_eq!(framer.envelope(), shape.replace('@', "").as_bytes());
        }
    }

    #[test]
    fn a_watch_keeps_nothing_between_events() {
        let text = ITEMS.join("\n") + "\n{\"cut\":";
        for chunk_size in 1..=text.len() {
            let mut framer = Framer::for_watch();
            assert_eq!(items_of(&mut framer, &text, chunk_size), ITEMS);
            assert!(framer.envelope().is_empty());
        }
    }
}
