//! The real Reloader and External Secrets Operator, which `tests/upstream.sh` builds.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::cluster::unique;
use super::process::{Process, free_port, run};
use super::{Cluster, Manifest, ROOT, base64, deployment, eventually, kubelet, object, reloader, secret};

const ESO: &str = "external-secrets.io/v1";

/// The folder with the program of this name.
pub fn built(name: &str) -> String {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    run(Command::new(format!("{ROOT}/tests/upstream.sh")).arg(name), "").ok().out.trim().to_owned()
}

fn program(name: &str, cluster: &Cluster) -> Command {
    let mut command = Command::new(format!("{}/{name}", built(name)));
    command.env_clear().env("KUBECONFIG", &cluster.kubeconfig);
    command
}

pub fn reloader_image() -> String {
    format!("stakater/reloader:{}", std::fs::read_to_string(format!("{}/version", built("reloader"))).unwrap().trim())
}

/// Reloader as a process. It listens on every address and has no flag for that, so run it only in a network namespace.
pub struct Reloader<'a> {
    cluster: &'a Cluster,
    pub process: Process,
    probe: Value,
}

impl<'a> Reloader<'a> {
    /// It also gets a Deployment, by which secretwire learns its version and its flags.
    pub fn start(cluster: &'a Cluster, args: &[&str]) -> Self {
        let mut described = reloader("default", args);
        described["spec"]["template"]["spec"]["containers"][0]["image"] = json!(reloader_image());
        cluster.run_reloader(&described);
        let process = Process::spawn(program("reloader", cluster).args(args), cluster.dir.file("reloader.log"));
        let probe = deployment("kube-system", "probe", &["probe"]).annotated(super::AUTO, "true");
        cluster.create(&secret("kube-system", "probe")).ok();
        cluster.create(&probe).ok();
        let reloader = Self { cluster, process, probe };
        eventually("Reloader to react", || {
            reloader.rotate_probe();
            std::thread::sleep(std::time::Duration::from_millis(500));
            reloader.probe_generation() > 1
        });
        reloader
    }

    /// Returns when it has dealt with every change of a Secret so far, which it takes in order.
    pub fn catch_up(&self) {
        let before = self.probe_generation();
        self.rotate_probe();
        eventually("Reloader to catch up", || self.probe_generation() > before);
    }

    fn rotate_probe(&self) {
        self.cluster
            .patch(&secret("kube-system", "probe"), json!({"data": {"password": base64(&unique("probe"))}}))
            .ok();
    }

    fn probe_generation(&self) -> i64 {
        self.cluster.get(&self.probe)["metadata"]["generation"].as_i64().unwrap()
    }
}

impl Cluster {
    pub fn define_eso(&self) {
        self.define_from(&format!("{}/definitions.yaml", built("external-secrets")));
    }

    /// ESO runs until the process is dropped.
    pub fn run_eso(&self) -> Process {
        let mut eso = program("external-secrets", self);
        eso.args(["--metrics-addr", &format!("127.0.0.1:{}", free_port())]);
        // Newer versions also listen for probes, by default on every address.
        if run(program("external-secrets", self).arg("--help"), "").ok().out.contains("--live-addr") {
            eso.args(["--live-addr", &format!("127.0.0.1:{}", free_port())]);
        }
        // Its `fake` provider shares maps with no lock, and ESO crashes when two of its workers use a store at once.
        eso.args(["--concurrent", "1"]).env("GOMAXPROCS", "1");
        Process::spawn(&mut eso, self.dir.file(&(unique("eso") + ".log")))
    }

    /// Keeps ESO's one worker in a request to a slow generator. Its other controllers go on.
    pub fn while_eso_is_busy(&self, act: impl FnOnce()) {
        let (ns, listener) = (self.namespace(""), TcpListener::bind("127.0.0.1:0").unwrap());
        let version = "generators.external-secrets.io/v1alpha1";
        let spec = json!({"url": format!("http://{}", listener.local_addr().unwrap()), "result": {}, "timeout": "5m"});
        self.create(&object(version, "Webhook", &ns, "slow").with(json!({"spec": spec}))).ok();
        let source = json!({"sourceRef": {"generatorRef": {"apiVersion": version, "kind": "Webhook", "name": "slow"}}});
        let writer = object(ESO, "ExternalSecret", &ns, "slow").with(json!({"spec": {"dataFrom": [source]}}));
        self.create(&writer).ok();
        listener.set_nonblocking(true).unwrap();
        let mut request = None;
        eventually("ESO to ask the generator", || {
            request = listener.accept().ok();
            request.is_some()
        });
        act();
        kubelet::let_time_pass();
        self.request("DELETE", &writer.path(), None).ok();
    }

    /// Creates an ExternalSecret, and waits for its first sync.
    pub fn create_synced(&self, writer: &Value) {
        self.create(writer).ok();
        self.await_sync(writer);
    }

    pub fn await_sync(&self, writer: &Value) {
        eventually("a sync", || {
            let stored = self.get(writer);
            let synced = stored["status"]["syncedResourceVersion"].as_str().unwrap_or_default();
            synced.starts_with(&format!("{}-", stored["metadata"]["generation"]))
        });
    }

    /// As a user would, with an annotation.
    pub fn force_sync(&self, writer: &Value) {
        let version = || self.get(writer)["status"]["syncedResourceVersion"].take();
        let before = version();
        self.patch(writer, json!({}).annotated("force-sync", &unique("now"))).ok();
        eventually("the forced sync", || version() != before);
    }

    pub fn value(&self, namespace: &str, name: &str, key: &str) -> String {
        use base64::Engine;
        let stored = self.get(&secret(namespace, name));
        let encoded = stored["data"][key].as_str().unwrap_or_default();
        String::from_utf8(base64::engine::general_purpose::STANDARD.decode(encoded).unwrap()).unwrap()
    }
}

/// A ClusterSecretStore of ESO's own `fake` provider, whose values are in its spec. Changing one syncs nothing.
pub struct Provider<'a> {
    cluster: &'a Cluster,
    pub name: String,
    values: Mutex<BTreeMap<String, String>>,
}

impl<'a> Provider<'a> {
    pub fn new(cluster: &'a Cluster, values: &[(&str, &str)]) -> Self {
        let values = values.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        let provider = Self { cluster, name: unique("vault"), values: Mutex::new(values) };
        cluster.create(&provider.store()).ok();
        eventually("the store", || cluster.get(&provider.store())["status"]["conditions"][0]["status"] == "True");
        provider
    }

    fn store(&self) -> Value {
        let data: Vec<_> =
            self.values.lock().unwrap().iter().map(|(key, value)| json!({"key": key, "value": value})).collect();
        object(ESO, "ClusterSecretStore", "", &self.name).with(json!({"spec": {"provider": {"fake": {"data": data}}}}))
    }

    pub fn set(&self, key: &str, value: &str) {
        self.values.lock().unwrap().insert(key.to_owned(), value.to_owned());
        self.cluster.patch(&self.store(), self.store()).ok();
        // ESO reads the store from its cache.
        std::thread::sleep(std::time::Duration::from_millis(1100));
    }

    /// An ExternalSecret that fetches the remote key into `password`, hourly.
    pub fn fetching(&self, namespace: &str, name: &str, key: &str) -> Value {
        object(ESO, "ExternalSecret", namespace, name).with(json!({"spec": {
            "refreshInterval": "1h",
            "secretStoreRef": {"kind": "ClusterSecretStore", "name": self.name},
            "data": [{"secretKey": "password", "remoteRef": {"key": key}}],
        }}))
    }
}
