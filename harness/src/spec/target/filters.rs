//! Template filters for what a vendor derives from a node's name or a block.

use data_encoding::{BASE32_NOPAD, BASE64, HEXLOWER};
use minijinja::{Environment, Error, ErrorKind};
use sha2::{Digest, Sha256, Sha512};
use sha3::Sha3_256;

use crate::model::cidr::Cidr;

pub(super) fn add_to(environment: &mut Environment<'_>) {
    environment.add_filter("hash", hash);
    environment.add_filter("dashed", |text: &str| text.to_lowercase().replace(|it: char| !it.is_alphanumeric(), "-"));
    environment.add_filter("hostBits", |text: &str| {
        let no_cidr = || Error::new(ErrorKind::InvalidOperation, format!("{text:?} is not a CIDR"));
        Cidr::lenient(text).map(|it| it.cidr.host_bits()).ok_or_else(no_cidr)
    });
}

fn hash(text: &str, algorithm: Option<&str>, encoding: Option<&str>) -> Result<String, Error> {
    let unknown =
        |found, known| Error::new(ErrorKind::InvalidOperation, format!("`hash` takes {known}, not {found:?}"));
    let digest = match algorithm.unwrap_or("sha256") {
        "sha256" => Sha256::digest(text).to_vec(),
        "sha512" => Sha512::digest(text).to_vec(),
        "sha3-256" => Sha3_256::digest(text).to_vec(),
        other => return Err(unknown(other, "sha256, sha512 or sha3-256")),
    };
    match encoding.unwrap_or("hex") {
        "hex" => Ok(HEXLOWER.encode(&digest)),
        "base32" => Ok(BASE32_NOPAD.encode(&digest)),
        "base64" => Ok(BASE64.encode(&digest)),
        other => Err(unknown(other, "hex, base32 or base64")),
    }
}
