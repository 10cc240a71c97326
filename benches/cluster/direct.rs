//! Calls a webhook directly over TLS with keep-alive. The client does as little as it can, so as not to hide the server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConnection, StreamOwned};

use crate::harness::{Cluster, Value};

pub struct Caller {
    stream: BufReader<StreamOwned<ClientConnection, TcpStream>>,
    request: Vec<u8>,
}

impl Caller {
    pub fn new(cluster: &Cluster, port: u16, review: &Value) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(cluster.dir.file("tls/ca.crt")).unwrap()).unwrap();
        let builder =
            rustls::ClientConfig::builder_with_provider(rustls::crypto::CryptoProvider::get_default().unwrap().clone());
        let config =
            builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        let connection = ClientConnection::new(Arc::new(config), "127.0.0.1".try_into().unwrap()).unwrap();
        let body = review.to_string();
        let request = format!(
            "POST /mutate HTTP/1.1\r\nhost: x\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        Self { stream: BufReader::new(StreamOwned::new(connection, socket)), request: request.into() }
    }

    /// Only an answer with a patch counts.
    pub fn call(&mut self) {
        self.stream.get_mut().write_all(&self.request).unwrap();
        let (mut line, mut length) = (String::new(), 0);
        while self.stream.read_line(&mut line).unwrap() > 2 {
            length = line.strip_prefix("content-length: ").map_or(length, |value| value.trim().parse().unwrap());
            line.clear();
        }
        let mut body = vec![0; length];
        self.stream.read_exact(&mut body).unwrap();
        assert!(memchr::memmem::find(&body, b"JSONPatch").is_some(), "{}", String::from_utf8_lossy(&body));
    }
}

/// How many calls these connections complete together in that time.
pub fn calls(callers: &mut [Caller], time: Duration) -> f64 {
    let end = Instant::now() + time;
    std::thread::scope(|scope| {
        let call = |caller: &mut Caller| {
            std::iter::repeat_with(|| caller.call()).take_while(|()| Instant::now() < end).count()
        };
        let threads: Vec<_> = callers.iter_mut().map(|caller| scope.spawn(move || call(caller))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>() as f64
    })
}
