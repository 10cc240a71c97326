//! Accepting connections, with a timeout on every step that a client can drag out.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use http::{HeaderValue, header};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use prometheus_client::metrics::gauge::Gauge;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::connections::{OpenConnection, Table};
use super::shutdown::Shutdown;

const MAX_CONNECTIONS: usize = 512;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
/// Longer than the API server's 90 seconds, so that it is always the one to close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const BUFFER_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub struct Server {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
    pub shutdown: Shutdown,
    pub open_connections: Gauge,
}

impl Server {
    pub async fn run(self, listener: TcpListener) {
        let table = Table::new(MAX_CONNECTIONS, self.open_connections.clone());
        while let Some(accepted) = self.shutdown.closing.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, _)) => drop(self.shutdown.connections.spawn(self.clone().attend(stream, table.admit()))),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            }
        }
    }

    async fn attend(self, stream: TcpStream, open_connection: OpenConnection) {
        let open_connection = Arc::new(open_connection);
        let _ = stream.set_nodelay(true);
        let serving = async {
            let Some(tls) = &self.tls else { return self.speak_http(stream, &open_connection).await };
            match tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
                Ok(Ok(stream)) => self.speak_http(stream, &open_connection).await,
                Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
                Err(_) => tracing::debug!("a TLS handshake timed out"),
            }
        };
        let stalled = async {
            tokio::time::sleep(FIRST_ANSWER_TIMEOUT).await;
            if open_connection.was_answered() {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            () = serving => {}
            () = stalled => {}
            () = open_connection.connection.evicted.cancelled() => {}
        }
    }

    async fn speak_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin, open_connection: &OpenConnection) {
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(|request| async {
            let mut response = router.call(request).await?;
            open_connection.note_answer();
            if self.shutdown.draining.is_cancelled() {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, std::convert::Infallible>(response)
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(BUFFER_BYTES);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        if self.shutdown.closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
