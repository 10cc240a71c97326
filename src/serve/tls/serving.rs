//! The certificate in use. Replacing it affects new connections and leaves open ones alone.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use parking_lot::RwLock;
use prometheus_client::metrics::gauge::Gauge;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use super::issue::{self, CertificateAndKey};

pub struct Serving {
    current: RwLock<Option<Arc<CertifiedKey>>>,
    expiry: Gauge,
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Parses a pair, and checks that its halves belong together.
pub fn certified(pair: &CertificateAndKey) -> Result<CertifiedKey> {
    let chain = CertificateDer::pem_slice_iter(pair.certificate.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty()).context("the certificate is not PEM")?;
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).map_err(|_| anyhow!("the key is not PEM"))?;
    CertifiedKey::from_der(chain, key, &provider()).context("the key does not go with the certificate")
}

impl Serving {
    pub fn new(expiry: Gauge) -> Arc<Self> {
        Arc::new(Self { current: RwLock::default(), expiry })
    }

    /// A pair that is no good leaves the last good one in use.
    pub fn load(&self, pair: &CertificateAndKey) -> Result<()> {
        let key = certified(pair)?;
        let (_, expires) = issue::validity(&pair.certificate)?;
        ensure!(expires > Timestamp::now(), "the certificate expired at {expires}");
        *self.current.write() = Some(Arc::new(key));
        self.expiry.set(expires.as_second());
        tracing::info!(%expires, "serving a new certificate");
        Ok(())
    }

    pub fn is_loaded(&self) -> bool {
        self.current.read().is_some()
    }

    pub fn acceptor(self: &Arc<Self>) -> Result<TlsAcceptor> {
        let builder =
            rustls::ServerConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
        let mut config = builder.with_no_client_auth().with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(TlsAcceptor::from(Arc::new(config)))
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.current.read().clone()
    }
}

impl fmt::Debug for Serving {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Serving")
    }
}
