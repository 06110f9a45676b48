//! Accepts a replica's connections, in HTTP/1.1 or HTTP/2.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::sync::Arc;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::SetOnce;
use tokio_rustls::TlsAcceptor;

use super::{Fault, Rule, Shared, relay, silence};
use crate::host::pki::{Issued, crypto_provider};
use crate::model::error::{Context, Result};
use crate::model::history::Event;

pub(super) fn acceptor(issued: &Issued) -> Result<TlsAcceptor> {
    const DOING: &str = "set up the proxy's TLS";
    let cert = CertificateDer::from_pem_slice(issued.cert_pem.as_bytes()).cannot(DOING)?;
    let key = PrivateKeyDer::from_pem_slice(issued.key_pem.as_bytes()).cannot(DOING)?;
    let versions =
        ServerConfig::builder_with_provider(Arc::new(crypto_provider())).with_safe_default_protocol_versions();
    let mut config = versions.cannot(DOING)?.with_no_client_auth().with_single_cert(vec![cert], key).cannot(DOING)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

pub(super) async fn listen(shared: Arc<Shared>, acceptor: TlsAcceptor, replica: usize) -> Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.cannot("open a port for the proxy")?;
    let address = listener.local_addr().cannot("open a port for the proxy")?;
    shared.clone().spawn(async move {
        loop {
            match listener.accept().await {
                Ok((tcp, _)) => drop(shared.spawn(serve(shared.clone(), acceptor.clone(), tcp, replica))),
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    let reason = format!("the proxy cannot accept connections: {error}");
                    return shared.recorder.record(Event::Broken { reason });
                }
            }
        }
    });
    Ok(address)
}

async fn serve(shared: Arc<Shared>, acceptor: TlsAcceptor, tcp: TcpStream, replica: usize) {
    let earlier_faults = shared.state.borrow().faults.len();
    let _ = tcp.set_nodelay(true);
    let (socket, silenced_by) = (tcp.as_fd().try_clone_to_owned().map(Into::into), Arc::new(SetOnce::new()));
    let Ok(tls) = acceptor.accept(tcp).await else { return };
    let service = service_fn(|request| relay::relay(shared.clone(), replica, silenced_by.clone(), request));
    let server = auto::Builder::new(TokioExecutor::new());
    let mut connection = std::pin::pin!(server.serve_connection(TokioIo::new(tls), service));
    let cuts_it = |rule: &Rule| rule.fault == Fault::Partition && rule.covers(replica);
    tokio::select! {
        biased;
        () = shared.until(|state| state.rules_since(earlier_faults).any(cuts_it)) => drop(shared.hit(None, cuts_it)),
        _ = silenced_by.wait() => {}
        _ = &mut connection => {}
    }
    if let Some(&fault) = silenced_by.get() {
        silence::keep(&shared, replica, fault, socket).await;
    }
}
