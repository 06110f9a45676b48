//! The proxy's connection to the API server.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONNECTION, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::{Request, Response, Uri, Version};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::relay::Reset;
use crate::host::pki::crypto_provider;
use crate::model::error::{Context, Result};

/// One HTTP/2 connection, made again when it breaks.
pub(super) struct Upstream {
    address: SocketAddr,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
}

impl Upstream {
    pub fn new(address: SocketAddr, ca_pem: &str) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca_pem.as_bytes()).flatten());
        let versions =
            ClientConfig::builder_with_provider(Arc::new(crypto_provider())).with_safe_default_protocol_versions();
        let mut config = versions.cannot("set up TLS")?.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec()];
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        Ok(Self { address, client: Client::builder(TokioExecutor::new()).http2_only(true).build((tcp, config).into()) })
    }

    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, Reset> {
        let (mut head, body) = request.into_parts();
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        head.uri = format!("https://{}{path}", self.address).parse::<Uri>().map_err(|_| Reset)?;
        head.version = Version::HTTP_2;
        for hop_by_hop in [CONNECTION, HOST, TE, TRANSFER_ENCODING, UPGRADE] {
            head.headers.remove(hop_by_hop);
        }
        self.client.request(Request::from_parts(head, Full::new(body))).await.map_err(|_| Reset)
    }
}
