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

const HOW_TO_GET: &str = "run `kubectl get nodes,pods,services,configmaps,events -A -o json`, and audit that";

/// Bytes that are not UTF-8 are replaced: the API server serves those that a client put in `managedFields`.
fn decoded(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)).bom_override(true).strip_bom(true).build(input)
}

/// Whether a file that starts like this holds Kubernetes objects.
pub(super) fn starts_with_object(head: &[u8]) -> bool {
    let text = std::io::read_to_string(decoded(head)).unwrap_or_default();
    let first = text.lines().find(|line| !is_noise(line.as_bytes()) && line.contains(char::is_alphabetic));
    let key = first.unwrap_or_default().trim_start_matches(|it: char| it.is_whitespace() || "[{\"-".contains(it));
    ["apiVersion", "kind", "metadata", "selfLink"]
        .iter()
        .any(|it| key.strip_prefix(it).is_some_and(|it| it.starts_with([':', '"'])))
}

/// Names what kubectl prints for people, which lacks most of what an audit needs.
pub(super) fn form_for_people(text: &[u8]) -> Option<&'static str> {
    let mut lines = text.split(|&it| it == b'\n' || it == b'\r').filter(|it| !it.is_empty() && !is_noise(it));
    let first = lines.next()?;
    if first.starts_with(b"Name: ")
        && lines.take(4).any(|line| line.starts_with(b"Labels: ") || line.starts_with(b"Namespace: "))
    {
        return Some("what `kubectl describe` prints");
    }
    let is_heading = ["NAME ", "NAME\t", "NAMESPACE ", "LAST SEEN "].iter().any(|it| first.starts_with(it.as_bytes()));
    is_heading.then_some("a table, as `kubectl get` prints it without `-o json`")
}

pub(super) fn read(input: &mut dyn Read, collector: &mut Collector<'_>) -> Result<(), BadInput> {
    let mut text = decoded(input);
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
            skip_logs(buffer, collector)?;
        } else if is_noise(rest) {
            let length = buffer.next_line()?;
            buffer.take(length);
        } else if let Some(form) = form_for_people(&rest[..rest.len().min(1024)]) {
            return Err(
                BadInput::new(format!("this is {form}, which an audit cannot read"), HOW_TO_GET).on(buffer.line)
            );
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
fn skip_logs(buffer: &mut Buffer<'_>, collector: &mut Collector<'_>) -> Result<(), BadInput> {
    let first_line = buffer.line;
    loop {
        if let Some(end) = memchr::memmem::find(buffer.rest(), LOGS_END) {
            buffer.take(end);
            let length = buffer.next_line()?;
            buffer.take(length);
            return Ok(());
        }
        if buffer.ended {
            // People stop a dump at a long log. The nodes come before any.
            collector.inventory.skipped.push(format!("{}:{first_line}: the file ends within this log", collector.file));
            collector.inventory.is_incomplete = true;
            buffer.take(buffer.rest().len());
            return Ok(());
        }
        buffer.take(buffer.rest().len().saturating_sub(LOGS_END.len()));
        buffer.grow()?;
    }
}
