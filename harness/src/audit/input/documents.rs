//! Cuts a file into its documents: JSON and YAML in any order, with the logs of a dump between them.

use std::io::Read;

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::buffer::Buffer;
use super::collector::Collector;
use super::{BadInput, json, yaml};

const LOGS_START: &str = "==== START logs for ";
const LOGS_END: &[u8] = b"==== END logs for ";
/// Prefixes of non-object lines in kubectl's output, or in a paste of it.
const NOISE_PREFIXES: [&str; 8] =
    ["Cluster info dumped to ", "Error from server ", "No resources found", "Warning: ", "error: ", "```", "$ ", "#"];

pub(super) fn read(input: &mut dyn Read, collector: &mut Collector<'_>) -> Result<(), BadInput> {
    // Bytes that are not UTF-8 are replaced: the API server serves those that a client put in `managedFields`.
    let mut text =
        DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)).bom_override(true).strip_bom(true).build(input);
    let buffer = &mut Buffer::new(&mut text);
    loop {
        buffer.skip_empty_lines()?;
        let rest = buffer.rest().trim_ascii_start();
        let indent = buffer.rest().len() - rest.len();
        if rest.is_empty() {
            return Ok(());
        } else if let Some(mark) = ["\u{feff}", "---", "..."].iter().find(|mark| rest.starts_with(mark.as_bytes())) {
            buffer.take(indent + mark.len());
        } else if rest.starts_with(LOGS_START.as_bytes()) {
            skip_logs(buffer)?;
        } else if is_noise(rest) {
            let length = buffer.next_line()?;
            buffer.take(length);
        } else if json::single_object(buffer, collector)? {
            continue;
        } else if json::starts(buffer.rest().trim_ascii_start()) {
            json::document(buffer, collector, 0)?;
        } else {
            yaml::document(buffer, collector)?;
        }
    }
}

fn is_noise(line: &[u8]) -> bool {
    NOISE_PREFIXES.iter().any(|start| line.starts_with(start.as_bytes()))
}

/// Whether a line of YAML is no part of the document before it.
pub(super) fn ends_document(line: &[u8]) -> bool {
    ["---", "...", "\u{feff}", LOGS_START].iter().any(|start| line.starts_with(start.as_bytes()))
        || (is_noise(line) && !line.starts_with(b"#"))
}

/// A log can hold anything, and need not end with a line break.
fn skip_logs(buffer: &mut Buffer<'_>) -> Result<(), BadInput> {
    let first_line = buffer.line;
    loop {
        if let Some(end) = memchr::memmem::find(buffer.rest(), LOGS_END) {
            buffer.take(end);
            let length = buffer.next_line()?;
            buffer.take(length);
            return Ok(());
        }
        if buffer.ended {
            return Err(BadInput::new("the file is truncated: this log does not end", "save it again").on(first_line));
        }
        buffer.take(buffer.rest().len().saturating_sub(LOGS_END.len()));
        buffer.grow()?;
    }
}
