//! Keys and certificates that are made for one run.

use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose};

use crate::model::error::{Context, Result};

/// A certificate authority whose key never leaves memory.
pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    cert_pem: String,
}

/// A certificate and its private key.
pub(crate) struct Issued {
    pub cert_pem: String,
    pub key_pem: String,
}

impl Authority {
    pub fn new(name: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(rcgen::BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let key = new_key()?;
        let cert_pem = params.self_signed(&key).cannot("make a certificate authority")?.pem();
        Ok(Self { issuer: Issuer::new(params, key), cert_pem })
    }

    pub fn cert_pem(&self) -> &str {
        &self.cert_pem
    }

    /// A serving certificate for these DNS names and IP addresses.
    pub fn server(&self, hosts: &[&str]) -> Result<Issued> {
        let doing = format!("make a certificate for {}", hosts.join(", "));
        let names: Vec<_> = hosts.iter().map(ToString::to_string).collect();
        let mut params = CertificateParams::new(names).cannot(&doing)?;
        params.distinguished_name.push(DnType::CommonName, "ipamcheck server");
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = new_key()?;
        let cert = params.signed_by(&key, &self.issuer).cannot(&doing)?;
        Ok(Issued { cert_pem: cert.pem(), key_pem: key.serialize_pem() })
    }
}

/// An ECDSA P-256 key, which takes microseconds to make where RSA takes a good part of a second.
pub(crate) fn new_key() -> Result<KeyPair> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).cannot("make a key")
}

/// The TLS algorithms of the harness. Naming them keeps rustls working in a test binary that links other providers.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but kube uses it and it builds without CMake")]
pub(crate) fn crypto_provider() -> rustls::crypto::CryptoProvider {
    use rustls::crypto::ring::{default_provider, kx_group};
    // The default puts P-384 first, which makes each handshake many times slower.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    rustls::crypto::CryptoProvider { kx_groups, ..default_provider() }
}
