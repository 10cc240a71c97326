//! The least that a webhook can do, on secretwire's own stack: read the UID, and give a fixed answer.

use std::process::Command;
use std::sync::Arc;

use axum::body::Bytes;
use axum::routing::post;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::harness::process::{Process, free_port};
use crate::harness::{Cluster, SEARCH, base64, binaries};

#[derive(serde::Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(serde::Deserialize)]
struct Request<'a> {
    uid: &'a str,
}

pub fn start(cluster: &Cluster) -> (Process, u16) {
    let port = free_port();
    let mut command = Command::new(std::env::current_exe().unwrap());
    let mut process = Process::spawn(
        command.args(["--canned", &port.to_string(), &cluster.dir.file("tls")]),
        cluster.dir.file("canned.log"),
    );
    process.until("the canned webhook", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    (process, port)
}

#[tokio::main]
pub async fn serve(port: u16, tls: &str) {
    binaries::install_crypto();
    let chain = vec![CertificateDer::from_pem_file(format!("{tls}/tls.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(format!("{tls}/tls.key")).unwrap();
    let builder =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::CryptoProvider::get_default().unwrap().clone());
    let config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));

    let answer = |more: String| {
        post(move |body: Bytes| {
            let uid = serde_json::from_slice::<Review>(&body).unwrap().request.uid;
            let review = format!(
                r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true{more}}}}}"#
            );
            std::future::ready(([("content-type", "application/json")], review))
        })
    };
    let patch = base64(&format!(r#"[{{"op":"add","path":"/metadata/annotations","value":{{"{SEARCH}":"true"}}}}]"#));
    let router = axum::Router::new().route("/mutate", answer(format!(r#","patchType":"JSONPatch","patch":"{patch}""#)));
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        let (acceptor, service) = (acceptor.clone(), TowerToHyperService::new(router.clone()));
        stream.set_nodelay(true).unwrap();
        tokio::spawn(async move {
            if let Ok(stream) = acceptor.accept(stream).await {
                let _ =
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
            }
        });
    }
}
