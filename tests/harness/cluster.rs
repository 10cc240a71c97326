//! One test's cluster: a control plane and, where it is to be had, kube-controller-manager.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use ureq::tls::{PemItem, RootCerts, TlsConfig};

use super::binaries::{command, install_crypto, locate};
use super::control_plane::{ControlPlane, LESS_CPU, Purpose};
use super::objects::{self, Manifest};
use super::pool;
use super::process::{Output, Process, Scratch, run, secretwire};

pub const SERVICE_ACCOUNT: &str = "system:serviceaccount:secretwire:secretwire";

pub struct Cluster {
    controllers: Option<Process>,
    /// The real node has none of ours.
    pub(super) plane: Option<Arc<ControlPlane>>,
    /// What the audit log has before this offset is from earlier tests.
    audit_start: u64,
    pub dir: Scratch,
    pub url: String,
    pub kubeconfig: String,
    pub token: String,
    pub agent: ureq::Agent,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: Value,
    pub warnings: String,
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status < 300, "{}: {}", self.status, self.body);
        self
    }
}

/// An HTTP client that trusts one CA, and takes any status as an answer.
pub fn agent(ca_pem: &[u8]) -> ureq::Agent {
    install_crypto();
    let roots = RootCerts::from(ureq::tls::parse_pem(ca_pem).filter_map(|item| match item.unwrap() {
        PemItem::Certificate(certificate) => Some(certificate.to_owned()),
        _ => None,
    }));
    let config = ureq::Agent::config_builder().tls_config(TlsConfig::builder().root_certs(roots).build());
    let config = config.max_idle_connections_per_host(16).max_idle_connections(64).proxy(None);
    config.http_status_as_error(false).timeout_global(Some(Duration::from_secs(90))).build().into()
}

impl Cluster {
    /// An empty cluster that no other test uses meanwhile.
    pub fn start() -> Self {
        Self::start_without_controllers().with_controllers()
    }

    pub fn start_without_controllers() -> Self {
        Self::on(pool::take())
    }

    /// A new control plane, with no controllers.
    pub fn start_for_benchmark() -> Self {
        Self::on(Arc::new(ControlPlane::start(Purpose::Benchmarks)))
    }

    fn on(plane: Arc<ControlPlane>) -> Self {
        let dir = Scratch::new();
        for name in ["tls/ca.crt", "tls/tls.crt", "tls/tls.key"] {
            dir.write(name, std::fs::read(plane.dir.file(name)).unwrap());
        }
        let mut cluster = Self {
            controllers: None,
            audit_start: std::fs::metadata(plane.dir.file("audit.log")).map_or(0, |log| log.len()),
            dir,
            url: plane.url.clone(),
            kubeconfig: String::new(),
            token: plane.token.clone(),
            agent: agent(&std::fs::read(plane.dir.file("tls/ca.crt")).unwrap()),
            plane: Some(plane),
        };
        cluster.kubeconfig = cluster.write_kubeconfig("admin", &cluster.url, &cluster.token);
        cluster
    }

    pub fn with_controllers(mut self) -> Self {
        if locate("kube-controller-manager").is_some() {
            let kubeconfig = self.write_kubeconfig("controllers", &self.url, &self.plane().controllers_token);
            let mut manager = command("kube-controller-manager");
            manager.args(["--kubeconfig", &kubeconfig, "--leader-elect=false", "--secure-port=0"]);
            manager.args([
                "--controllers=deployment,replicaset,statefulset,daemonset,serviceaccount",
                "--kube-api-qps=200",
            ]);
            self.controllers = Some(Process::spawn(&mut manager, self.dir.file("controllers.log")));
        }
        self
    }

    /// The real node that `tests/node/run.sh` has started.
    pub fn of_node() -> Self {
        let state = std::env::var("SECRETWIRE_NODE").expect("these tests need a node: run tests/node/run.sh");
        let dir = Scratch::new();
        let ca = std::fs::read(format!("{state}/tls/ca.crt")).unwrap();
        dir.write("tls/ca.crt", &ca);
        Self {
            controllers: None,
            plane: None,
            audit_start: 0,
            dir,
            url: "https://10.96.0.1".to_owned(),
            kubeconfig: format!("{state}/kubeconfig"),
            token: std::fs::read_to_string(format!("{state}/token")).unwrap(),
            agent: agent(&ca),
        }
    }

    pub fn plane(&self) -> &ControlPlane {
        self.plane.as_ref().expect("the node's control plane is not ours")
    }

    pub fn start_api_server(&self) {
        self.plane().start_api_server();
    }

    pub fn has_controllers(&self) -> bool {
        self.controllers.is_some()
    }

    pub fn stop_api_server(&self) {
        self.plane().stop_api_server();
    }

    pub fn write_kubeconfig(&self, name: &str, server: &str, token: &str) -> String {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "local",
            "clusters": [{"name": "local", "cluster": {"server": server, "certificate-authority": self.dir.file("tls/ca.crt")}}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": name}}],
        });
        let path = self.dir.write(&format!("{name}.kubeconfig"), config.to_string());
        std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        path
    }

    /// A kubeconfig with the rights of a service account, and no more.
    pub fn kubeconfig_for(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let reply = self.request("POST", &path, Some(&json!({"spec": {"expirationSeconds": 7 * 86400}}))).ok();
        self.write_kubeconfig(&unique(account), &self.url, reply.body["status"]["token"].as_str().unwrap())
    }

    /// kubectl or Helm, with this cluster's kubeconfig and a home of its own.
    pub fn client(&self, program: &str) -> Command {
        let mut client = command(program);
        client.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        client.env("HOME", &self.dir.path).env("KUBECONFIG", &self.kubeconfig).envs(LESS_CPU);
        client
    }

    pub fn kubectl(&self, args: &str, input: impl AsRef<[u8]>) -> Output {
        run(self.client("kubectl").args(args.split_whitespace()), input)
    }

    /// A secretwire command, as the cluster's administrator.
    pub fn run(&self, args: &str) -> Output {
        run(secretwire().env("KUBECONFIG", &self.kubeconfig).args(args.split_whitespace()), "")
    }

    /// Runs a line as a user would, with `kubectl` and `secretwire` on the path and no setting but the kubeconfig.
    pub fn shell(&self, line: &str) -> Output {
        let programs = [secretwire().get_program().into(), locate("kubectl").unwrap()];
        let folders = programs.iter().map(|program: &std::path::PathBuf| program.parent().unwrap().to_owned());
        let path = std::env::join_paths(folders.chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())));
        run(self.client("sh").env("PATH", path.unwrap()).current_dir(&self.dir.path).args(["-c", line]), "")
    }

    pub fn apply(&self, object: &Value) -> Output {
        self.kubectl("apply -f -", object.to_string())
    }

    pub fn try_request(&self, method: &str, path: &str, body: Option<&Value>) -> Option<Reply> {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        self.send(method, path, content_type, body)
    }

    pub fn send(&self, method: &str, path: &str, content_type: &str, body: Option<&Value>) -> Option<Reply> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", content_type);
        let response = self.agent.run(request.body(body.map(Value::to_string).unwrap_or_default()).unwrap()).ok()?;
        let warnings = response.headers().get_all("warning").iter().map(|value| value.to_str().unwrap());
        let (status, warnings) =
            (response.status().as_u16(), warnings.collect::<Vec<_>>().join("\n").replace('\\', ""));
        let bytes = response.into_body().into_with_config().limit(1 << 31).read_to_vec().ok()?;
        Some(Reply { status, warnings, body: serde_json::from_slice(&bytes).unwrap_or_default() })
    }

    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Reply {
        self.try_request(method, path, body).expect("the API server answers")
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Reply {
        self.request("POST", &object.collection(), Some(object))
    }

    /// On a busy machine a live read can miss its deadline, so an answer that says so is asked for twice more.
    #[track_caller]
    pub fn dry_run(&self, object: &Value) -> Reply {
        let path = format!("{}?dryRun=All", object.collection());
        let mut reply = self.request("POST", &path, Some(object));
        for _ in 0..2 {
            if lacks_a_live_read(&reply.warnings) {
                reply = self.request("POST", &path, Some(object));
            }
        }
        reply
    }

    #[track_caller]
    pub fn patch(&self, object: &Value, patch: Value) -> Reply {
        self.request("PATCH", &object.path(), Some(&patch))
    }

    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.request("DELETE", &object.path(), None).ok();
    }

    /// The object as the cluster has it now.
    #[track_caller]
    pub fn get(&self, object: &Value) -> Value {
        self.request("GET", &object.path(), None).ok().body
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.request("GET", path, None).ok().body["items"].as_array().cloned().unwrap_or_default()
    }

    /// A new namespace. `modes` is in short: `"inject=off validate=deny"`.
    pub fn namespace(&self, modes: &str) -> String {
        let name = unique("team");
        self.create(&objects::namespace(&name, modes)).ok();
        name
    }

    /// Our Events in a namespace, as sorted lines of `Reason Kind/name`.
    pub fn events(&self, namespace: &str) -> Vec<String> {
        let events = self.list(&format!("/api/v1/namespaces/{namespace}/events?fieldSelector=source=secretwire"));
        let line =
            |e: &Value| format!("{} {}/{}", e["reason"], e["involvedObject"]["kind"], e["involvedObject"]["name"]);
        let mut lines: Vec<_> = events.iter().map(|event| line(event).replace('"', "")).collect();
        lines.sort();
        lines
    }

    pub fn replica_sets(&self, namespace: &str) -> usize {
        self.list(&format!("/apis/apps/v1/namespaces/{namespace}/replicasets")).len()
    }

    /// The API server's audit log, one entry for each request that it has answered, among those that have this text.
    pub fn audit(&self, text: &str) -> Vec<Value> {
        let (mut file, mut log) = (File::open(self.plane().dir.file("audit.log")).unwrap(), String::new());
        file.seek(SeekFrom::Start(self.audit_start)).unwrap();
        file.read_to_string(&mut log).unwrap();
        let lines = log.lines().filter(|line| line.contains(text) && line.contains("ResponseComplete"));
        lines.filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// How many requests with these verbs secretwire has made whose audit entry has this text.
    pub fn calls(&self, verbs: &[&str], text: &str) -> usize {
        let is_ours =
            |e: &&Value| e["user"]["username"] == SERVICE_ACCOUNT && verbs.iter().any(|verb| e["verb"] == *verb);
        self.audit(text).iter().filter(is_ours).count()
    }
}

/// Whether admission says in this answer that it went without a read of the cluster.
pub fn lacks_a_live_read(answer: &str) -> bool {
    answer.contains("live read") || answer.contains("could not be looked up")
}

pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}
