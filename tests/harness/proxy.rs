//! A proxy between secretwire and the API server that can hold back its watches, cut it off, delay its requests or
//! answer them with errors.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Cluster;
use super::cluster::unique;
use super::process::{Process, free_port};

#[derive(Default)]
struct State {
    holding: AtomicBool,
    refusing: AtomicBool,
    open: Mutex<Vec<TcpStream>>,
    interceptor: Mutex<Option<Interceptor>>,
    error_text: Mutex<String>,
    delay: Mutex<Duration>,
    received: AtomicUsize,
    refusals: AtomicUsize,
}

type Interceptor = Box<dyn FnMut(&str) -> Option<u16> + Send>;

pub struct Proxy {
    pub kubeconfig: String,
    state: Arc<State>,
    /// `kubectl proxy` adds TLS and the credentials, so that requests pass through here in the clear.
    _upstream: Process,
}

impl Proxy {
    pub fn start(cluster: &Cluster, kubeconfig: &str) -> Self {
        let (name, port) = (unique("proxy"), free_port());
        let mut kubectl = cluster.client("kubectl");
        kubectl.args(["proxy", "--kubeconfig", kubeconfig, "--port", &port.to_string()]);
        let mut upstream = Process::spawn(&mut kubectl, cluster.dir.file(&format!("{name}.log")));
        upstream.until("kubectl proxy", || TcpStream::connect(("127.0.0.1", port)).is_ok());

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let kubeconfig =
            cluster.write_kubeconfig(&name, &format!("http://{}", listener.local_addr().unwrap()), "unused");
        let text = std::fs::read_to_string(&kubeconfig).unwrap().replace(r#""token":"unused""#, "");
        std::fs::write(&kubeconfig, text).unwrap();
        let state = Arc::new(State::default());
        let shared = state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if shared.refusing.load(SeqCst) {
                    shared.refusals.fetch_add(1, SeqCst);
                    continue;
                }
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { return };
                shared.open.lock().unwrap().push(client.try_clone().unwrap());
                let is_watch = Arc::new(AtomicBool::new(false));
                for (from, to, upward) in [(&client, &server, true), (&server, &client, false)] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let (state, is_watch) = (shared.clone(), is_watch.clone());
                    std::thread::spawn(move || relay(from, to, upward, &state, &is_watch));
                }
            }
        });
        Self { kubeconfig, state, _upstream: upstream }
    }

    /// The body of each error that it answers with.
    pub fn quote_in_errors(&self, text: &str) {
        *self.state.error_text.lock().unwrap() = serde_json::json!({"kind": "Status", "message": text}).to_string();
    }

    /// While held, watches deliver nothing and every other request works.
    pub fn hold_watches(&self, hold: bool) {
        self.state.holding.store(hold, SeqCst);
    }

    /// `status` sees each request's first line, such as `GET /api/v1/pods HTTP/1.1`. If it gives a status, that is the
    /// answer, and the API server never gets the request. A 429 comes with `Retry-After: 1`.
    pub fn intercept(&self, status: impl FnMut(&str) -> Option<u16> + Send + 'static) {
        *self.state.interceptor.lock().unwrap() = Some(Box::new(status));
    }

    /// Puts the API server this far away.
    pub fn delay(&self, delay: Duration) {
        *self.state.delay.lock().unwrap() = delay;
    }

    /// How many connections were made, since the start or the last cut.
    pub fn connections(&self) -> usize {
        self.state.open.lock().unwrap().len()
    }

    /// How many bytes the API server has sent since the last call.
    pub fn take_received(&self) -> usize {
        self.state.received.swap(0, SeqCst)
    }

    /// How many connections it has closed at once, because it was cut.
    pub fn refusals(&self) -> usize {
        self.state.refusals.load(SeqCst)
    }

    pub fn cut(&self, cut: bool) {
        self.state.refusing.store(cut, SeqCst);
        self.state.open.lock().unwrap().drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }
}

impl State {
    fn status_for(&self, line: &str) -> Option<u16> {
        if line.ends_with(" HTTP/1.1") { self.interceptor.lock().unwrap().as_mut()?(line) } else { None }
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, upward: bool, state: &State, is_watch: &AtomicBool) {
    let _ = to.set_nodelay(true);
    let mut buffer = vec![0; 64 << 10];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if upward {
            let text = String::from_utf8_lossy(&buffer[..count]);
            is_watch.store(text.contains("watch=true"), SeqCst);
            if let Some(status) = state.status_for(text.lines().next().unwrap_or_default()) {
                let retry_after = if status == 429 { "Retry-After: 1\r\n" } else { "" };
                let body = state.error_text.lock().unwrap().clone();
                let headers = format!("{retry_after}Content-Length: {}\r\nConnection: close", body.len());
                let answer = format!("HTTP/1.1 {status} \r\n{headers}\r\n\r\n{body}");
                let _ = from.write_all(answer.as_bytes());
                break;
            }
            let delay = *state.delay.lock().unwrap();
            std::thread::sleep(delay);
        }
        while !upward && is_watch.load(SeqCst) && state.holding.load(SeqCst) {
            std::thread::sleep(Duration::from_millis(10));
        }
        state.received.fetch_add(if upward { 0 } else { count }, SeqCst);
        if to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.hold_watches(false);
    }
}
