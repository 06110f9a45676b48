//! Histories on disk: JSON Lines, a header and then a record a line.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::host::files::write_atomically;
use crate::model::error::{Error, Result};
use crate::model::history::{Event, Header, History, Record};
use crate::spec::yaml::API_VERSION;

const KIND: &str = "History";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FirstLine {
    api_version: String,
    kind: String,
    #[serde(flatten)]
    header: Header,
}

impl History {
    pub fn write(&self, path: &Path) -> Result<()> {
        let first = FirstLine { api_version: API_VERSION.into(), kind: KIND.into(), header: self.header.clone() };
        write_atomically(path, |file| {
            serde_json::to_writer(&mut *file, &first)?;
            for record in &self.records {
                writeln!(file)?;
                serde_json::to_writer(&mut *file, record)?;
            }
            writeln!(file)
        })
    }

    /// Reads a whole history. One that was cut short is an error, since its end may hold the failure.
    pub fn read(path: &Path) -> Result<Self> {
        let bad = |line: usize, what: String| {
            Error::usage(format!("{}:{line}: {what}", path.display()))
                .help("give a whole history.jsonl, as `ipamcheck run` writes it under --out")
        };
        let file = File::open(path).map_err(|error| bad(1, format!("cannot read it: {error}")))?;
        let mut lines = BufReader::new(file).lines().zip(1..).peekable();
        let (mut header, mut records, mut last) = (None, Vec::<Record>::new(), 1);
        while let Some((line, number)) = lines.next() {
            let line = line.map_err(|error| bad(number, format!("cannot read it: {error}")))?;
            let line = line.trim_start_matches('\u{feff}').trim();
            last = number;
            let parsed = match header {
                _ if line.is_empty() => continue,
                None => serde_json::from_str::<FirstLine>(line).map(|first| header = Some(first)),
                Some(_) => serde_json::from_str(line).map(|record| records.push(migrate(record))),
            };
            match parsed {
                Err(error) if error.is_eof() && lines.peek().is_none() => break,
                Err(error) => return Err(bad(number, format!("not a line of a history: {error}"))),
                Ok(()) => {}
            }
            if let Some(first) = header.as_ref().filter(|first| first.api_version != API_VERSION || first.kind != KIND)
            {
                let found = format!("{} of {}", first.kind, first.api_version);
                return Err(bad(number, format!("this is a {found}, not a {KIND} of {API_VERSION}")));
            }
        }
        match header {
            Some(first) if records.last().is_some_and(|record| record.event == Event::End) => {
                Ok(Self { header: first.header, records })
            }
            _ => Err(bad(last, "the history is truncated: it has no end record".into())),
        }
    }
}

/// 0.1.0 had no `unsupported` event, and wrote a break with these words in its place.
fn migrate(Record { micros, event }: Record) -> Record {
    const PARKED: &str = "the target refuses to start while the cluster's own nodes hold blocks outside its pools";
    match event {
        Event::Broken { reason } if reason == PARKED => Record { micros, event: Event::Unsupported { reason } },
        event => Record { micros, event },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_of_parked_nodes_that_0_1_0_stored_is_still_unsupported() {
        let reason = "the target refuses to start while the cluster's own nodes hold blocks outside its pools";
        let record = migrate(Record { micros: 5, event: Event::Broken { reason: reason.into() } });
        assert_eq!(record.event, Event::Unsupported { reason: reason.into() });
    }

    #[test]
    fn a_history_reads_back_whole_and_any_part_of_it_is_called_truncated() {
        let events = [Event::Step { number: 1, text: "fill".into() }, Event::Settled, Event::End];
        let history =
            History { header: Header::default(), records: events.map(|event| Record { micros: 5, event }).into() };
        let file = tempfile::NamedTempFile::new().unwrap();
        history.write(file.path()).unwrap();
        assert_eq!(History::read(file.path()).unwrap(), history);

        let bytes = std::fs::read(file.path()).unwrap();
        for length in 0..bytes.len() - 1 {
            std::fs::write(file.path(), &bytes[..length]).unwrap();
            let error = History::read(file.path()).unwrap_err();
            assert!(error.to_string().contains("truncated"), "at {length}: {error}");
        }
    }
}
