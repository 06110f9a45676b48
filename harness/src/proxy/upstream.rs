//! The proxy's connection to the API server.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONNECTION, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::{Request, Response, Uri, Version};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_rustls::TlsConnector;

use super::relay::Reset;
use crate::error::{Context, Result};
use crate::pki::crypto_provider;

/// One HTTP/2 connection, made again when it breaks.
pub(super) struct Upstream {
    address: SocketAddr,
    connector: TlsConnector,
    connection: Mutex<Option<SendRequest<Full<Bytes>>>>,
}

impl Upstream {
    pub fn new(address: SocketAddr, ca_pem: &str) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca_pem.as_bytes()).flatten());
        let versions =
            ClientConfig::builder_with_provider(Arc::new(crypto_provider())).with_safe_default_protocol_versions();
        let mut config = versions.cannot("set up TLS")?.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self { address, connector: Arc::new(config).into(), connection: Mutex::new(None) })
    }

    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, Reset> {
        let (mut head, body) = request.into_parts();
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        head.uri = format!("https://{}{path}", self.address).parse::<Uri>().map_err(|_| Reset)?;
        head.version = Version::HTTP_2;
        for hop_by_hop in [CONNECTION, HOST, TE, TRANSFER_ENCODING, UPGRADE] {
            head.headers.remove(hop_by_hop);
        }
        let mut sender = self.sender().await.ok_or(Reset)?;
        sender.send_request(Request::from_parts(head, Full::new(body))).await.map_err(|_| Reset)
    }

    async fn sender(&self) -> Option<SendRequest<Full<Bytes>>> {
        let mut connection = self.connection.lock().await;
        if connection.as_ref().is_none_or(SendRequest::is_closed) {
            let tcp = TcpStream::connect(self.address).await.ok()?;
            tcp.set_nodelay(true).ok()?;
            let tls = self.connector.connect(self.address.ip().into(), tcp).await.ok()?;
            let (sender, driver) = handshake(TokioExecutor::new(), TokioIo::new(tls)).await.ok()?;
            tokio::spawn(driver);
            *connection = Some(sender);
        }
        connection.clone()
    }
}
