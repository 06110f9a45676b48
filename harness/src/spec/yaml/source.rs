//! A text file, however it was saved.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;
use sha2::{Digest, Sha256};

use super::{Node, parse};
use crate::model::error::{Error, Result};

/// The largest scenario, target or manifest file.
const MAX_BYTES: u64 = 16 << 20;

/// Decoded text with Unix line ends, and the name that messages call it by.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    name: String,
    text: String,
}

impl Source {
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        Self { name: name.into(), text: text.replace("\r\n", "\n").replace('\r', "\n") }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::usage(format!("{name}: cannot read it: {error}")).help("check the path"))?;
        if bytes.len() as u64 > MAX_BYTES {
            let message = format!("{name}: the file is larger than {} MiB", MAX_BYTES >> 20);
            return Err(Error::usage(message).help("check the path, or split the file"));
        }
        Self::decode(name, &bytes)
    }

    /// UTF-8, or what a byte-order mark says.
    pub fn decode(name: String, bytes: &[u8]) -> Result<Self> {
        let (text, encoding, is_malformed) = UTF_8.decode(bytes);
        if is_malformed || text.contains('\0') {
            let line = text.lines().position(|line| line.contains(['\u{fffd}', '\0'])).unwrap_or(0) + 1;
            let message = format!("{name}:{line}: this is not {} text", encoding.name());
            return Err(Error::usage(message).help("save the file as UTF-8"));
        }
        Ok(Self::new(name, &text))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The documents that are not empty.
    pub fn documents(&self) -> Result<Vec<Node>> {
        parse::documents(&self.text).map_err(|problem| self.error([problem]))
    }

    /// Reads a file that holds one document.
    pub fn sole_document<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        match self.documents()?.as_slice() {
            [document] => document.read().map_err(|problem| self.error([problem])),
            other => Err(Error::usage(format!("{}: it has {} documents, not one", self.name, other.len()))),
        }
    }
}

impl Node {
    /// Identifies the content, whatever its layout, quoting and comments.
    pub fn digest(&self) -> String {
        format!("sha256:{}", hex::encode(Sha256::digest(self.to_string())))
    }
}
