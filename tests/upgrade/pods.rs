//! Stand-ins for secretwire's Service and for the rolling update of its pods. The pods are real processes.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::harness::process::free_port;
use crate::harness::*;
use crate::release::Release;

pub struct Pods {
    /// The Service's.
    pub port: u16,
    /// The ports of the ready pods.
    endpoints: Arc<Mutex<Vec<u16>>>,
    /// Oldest first.
    pub running: Vec<Serve>,
}

impl Pods {
    pub fn none() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let pods = Self { port: listener.local_addr().unwrap().port(), endpoints: Arc::default(), running: Vec::new() };
        let endpoints = pods.endpoints.clone();
        std::thread::spawn(move || {
            for (n, client) in listener.incoming().flatten().enumerate() {
                let port = endpoints.lock().unwrap().iter().copied().cycle().nth(n);
                let Some(Ok(pod)) = port.map(|port| TcpStream::connect(("127.0.0.1", port))) else { continue };
                relay(&client, &pod);
                relay(&pod, &client);
            }
        });
        pods
    }

    /// Starts a pod of the Deployment as it is in the cluster, and waits until it is ready.
    pub fn add(&mut self, cluster: &Cluster, release: Release) {
        let deployment = cluster.get(&deployment("secretwire", "secretwire", &[]));
        let kubeconfig = cluster.kubeconfig_for("secretwire", "secretwire");
        let pod = Serve::as_pod_of(&deployment, release.program(), cluster, &kubeconfig, free_port()).ready();
        self.endpoints.lock().unwrap().push(pod.port);
        self.running.push(pod);
    }

    pub fn replace_oldest(&mut self, cluster: &Cluster, release: Release) {
        self.add(cluster, release);
        let mut oldest = self.running.remove(0);
        oldest.process.signal("TERM");
        self.endpoints.lock().unwrap().retain(|&port| port != oldest.port);
        eventually("the old pod to end", || oldest.process.exit_status().is_some());
    }
}

fn relay(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    });
}
