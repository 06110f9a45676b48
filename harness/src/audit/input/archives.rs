//! Bundles, which are read as streams. Nothing is unpacked to disk, so the names in them are only shown.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;
use zip::ZipArchive;

use super::collector::Collector;
use super::{BadInput, MAX_FILE_BYTES, is_wanted, read_among_others, too_large};

const MAX_ENTRIES: usize = 1_000_000;
/// Each compression and each archive counts, so a `.tar.gz` takes two.
const MAX_LAYERS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Gzip,
    Xz,
    Tar,
    Zip,
}

impl Format {
    /// By the first 512 bytes.
    pub fn of(head: &[u8]) -> Option<Self> {
        let marks: [(_, usize, &[u8]); 4] = [
            (Self::Gzip, 0, b"\x1f\x8b"),
            (Self::Xz, 0, b"\xfd7zXZ\0"),
            (Self::Zip, 0, b"PK\x03\x04"),
            (Self::Tar, 257, b"ustar"),
        ];
        marks.into_iter().find(|(_, at, mark)| head.get(*at..).is_some_and(|it| it.starts_with(mark))).map(|it| it.0)
    }
}

/// What one file has unpacked to so far.
#[derive(Default)]
pub(super) struct Unpacked {
    entries: usize,
    bytes: u64,
    layers: usize,
}

impl Unpacked {
    /// Whether a stream is being read, which a failure leaves nowhere to go on from.
    pub fn is_open(&self) -> bool {
        self.layers > 0
    }

    fn add_entry(&mut self, bytes: u64) -> Result<(), BadInput> {
        (self.entries, self.bytes) = (self.entries + 1, self.bytes.saturating_add(bytes));
        if self.entries > MAX_ENTRIES {
            return Err(BadInput::fatal(
                format!("it holds more than {MAX_ENTRIES} files"),
                "unpack it, and give its objects",
            ));
        }
        if self.bytes > MAX_FILE_BYTES { Err(too_large()) } else { Ok(()) }
    }
}

pub(super) fn read(
    format: Format,
    input: &mut dyn BufRead,
    path: &Path,
    collector: &mut Collector<'_>,
) -> Result<(), BadInput> {
    if collector.unpacked.layers == MAX_LAYERS {
        return Err(BadInput::fatal(format!("it is packed more than {MAX_LAYERS} times"), "unpack it first"));
    }
    collector.unpacked.layers += 1;
    let result = match format {
        Format::Gzip => read_compressed(MultiGzDecoder::new(input), path, collector),
        Format::Xz => read_compressed(XzReader::new(input, true), path, collector),
        Format::Tar => read_tar(input, path, collector),
        Format::Zip => {
            Err(BadInput::new("a zip file can be read only by its own path, so unpack what holds it", "give its path"))
        }
    };
    collector.unpacked.layers -= 1;
    result
}

fn read_compressed(input: impl Read, path: &Path, collector: &mut Collector<'_>) -> Result<(), BadInput> {
    let mut input = input.take(MAX_FILE_BYTES + 1);
    let result = super::read_stream(&mut input, path, collector);
    // The checksum comes last.
    let result = result
        .and_then(|()| io::copy(&mut input, &mut io::sink()).map(drop).map_err(|error| BadInput::unreadable(&error)));
    if input.limit() == 0 { Err(too_large()) } else { result }
}

fn read_tar(input: &mut dyn BufRead, path: &Path, collector: &mut Collector<'_>) -> Result<(), BadInput> {
    let mut archive = tar::Archive::new(input);
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        collector.unpacked.add_entry(entry.size())?;
        let name = member(path, &String::from_utf8_lossy(&entry.path_bytes()));
        if entry.header().entry_type().is_file() && is_wanted(&name) {
            read_among_others(&name, collector, |collector| super::read_stream(&mut entry, &name, collector))?;
        }
    }
    Ok(())
}

pub(super) fn read_zip(file: &File, path: &Path, collector: &mut Collector<'_>) -> Result<(), BadInput> {
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let mut names = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(damaged)?;
        collector.unpacked.add_entry(entry.size())?;
        names.extend(entry.is_file().then(|| (index, member(path, &String::from_utf8_lossy(entry.name_raw())))));
    }
    collector.unpacked.layers += 1;
    let result = read_zip_entries(&mut archive, &names, collector);
    collector.unpacked.layers -= 1;
    result
}

fn read_zip_entries(
    archive: &mut ZipArchive<BufReader<&File>>,
    names: &[(usize, PathBuf)],
    collector: &mut Collector<'_>,
) -> Result<(), BadInput> {
    for (index, name) in names.iter().filter(|it| is_wanted(&it.1)) {
        let entry = archive.by_index(*index).map_err(damaged)?;
        let limit = entry.size().saturating_add(1);
        let mut entry = entry.take(limit);
        read_among_others(name, collector, |collector| super::read_stream(&mut entry, name, collector))?;
        if entry.limit() == 0 {
            return Err(damaged("a file in it is longer than its index says"));
        }
    }
    Ok(())
}

fn member(archive: &Path, name: &str) -> PathBuf {
    archive.join(name.trim_start_matches('/'))
}

fn damaged(error: impl std::fmt::Display) -> BadInput {
    // The library's message may go on to quote the archive.
    let error = error.to_string();
    let cause = error.split([':', '\n']).next().unwrap_or_default();
    BadInput::fatal(format!("the archive is damaged or truncated: {cause}"), "copy it again, or unpack it first")
}
