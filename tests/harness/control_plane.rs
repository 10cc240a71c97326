//! The processes of etcd and kube-apiserver.

use std::sync::Mutex;

use serde_json::{Value, json};

use super::binaries::{command, sha512_of};
use super::cluster::{SERVICE_ACCOUNT, agent};
use super::process::{Process, Scratch, free_port, run, secretwire};

/// Go collects garbage a quarter as often as by default, and has no idle thread that spins in search of work.
pub const LESS_CPU: [(&str, &str); 2] = [("GOGC", "400"), ("GOMAXPROCS", "1")];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The audit log has every request, apart from those of Kubernetes itself.
    Tests,
    /// The audit log has only secretwire's writes, and Go's settings are the defaults.
    Benchmarks,
}

pub struct ControlPlane {
    api_server: Mutex<Option<Process>>,
    _etcd: Process,
    purpose: Purpose,
    pub dir: Scratch,
    pub url: String,
    pub etcd_url: String,
    /// That of the user `admin`.
    pub token: String,
    pub controllers_token: String,
    pub agent: ureq::Agent,
}

fn audit_policy(purpose: Purpose) -> Value {
    let rules = match purpose {
        Purpose::Tests => {
            json!([{"level": "None", "users": ["system:apiserver", "controllers"]}, {"level": "Metadata"}])
        }
        Purpose::Benchmarks => {
            json!([{"level": "Metadata", "users": [SERVICE_ACCOUNT], "verbs": ["create", "update", "patch", "delete"]}])
        }
    };
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules})
}

impl ControlPlane {
    pub fn start(purpose: Purpose) -> Self {
        let dir = Scratch::new();
        run(secretwire().args(["certs", "--out", &dir.file("tls"), "--host", "127.0.0.1"]), "").ok();
        let key = rcgen::KeyPair::generate().unwrap();
        dir.write("sa.key", key.serialize_pem());
        dir.write("sa.pub", key.public_key_pem());
        let (mut clients_ca, clients_key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
        clients_ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        dir.write("clients.crt", clients_ca.self_signed(&clients_key).unwrap().pem());
        dir.write("clients.key", clients_key.serialize_pem());
        let random = sha512_of(&key.serialize_der());
        let (token, controllers_token) = (random[..32].to_owned(), random[32..64].to_owned());
        dir.write(
            "tokens.csv",
            format!("{token},admin,1,system:masters\n{controllers_token},controllers,2,system:masters\n"),
        );
        dir.write("audit.json", audit_policy(purpose).to_string());

        let [etcd_url, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = command("etcd");
        etcd.args(["--data-dir", &dir.file("etcd"), "--unsafe-no-fsync", "--quota-backend-bytes=8000000000"]);
        etcd.args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url]);
        etcd.args(["--listen-peer-urls", &peer]);
        if purpose == Purpose::Tests {
            etcd.envs(LESS_CPU);
        }
        let plane = Self {
            api_server: Mutex::new(None),
            _etcd: Process::spawn(&mut etcd, dir.file("etcd.log")),
            purpose,
            url: format!("https://127.0.0.1:{}", free_port()),
            etcd_url,
            token,
            controllers_token,
            agent: agent(&std::fs::read(dir.file("tls/ca.crt")).unwrap()),
            dir,
        };
        plane.start_api_server();
        plane
    }

    pub fn start_api_server(&self) {
        let mut server = command("kube-apiserver");
        server.current_dir(&self.dir.path).args(["--etcd-servers", &self.etcd_url]);
        server.args(["--secure-port", self.url.rsplit(':').next().unwrap()]).args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.100.0.0/16",
            "--tls-cert-file=tls/tls.crt",
            "--tls-private-key-file=tls/tls.key",
            "--token-auth-file=tokens.csv",
            "--client-ca-file=clients.crt",
            "--authorization-mode=RBAC",
            "--service-account-key-file=sa.pub",
            "--service-account-signing-key-file=sa.key",
            "--service-account-issuer=test",
            "--disable-admission-plugins=ServiceAccount",
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=api/beta=true",
        ]);
        server.args(["--audit-policy-file=audit.json", "--audit-log-path=audit.log", "--audit-log-maxsize=2000"]);
        if self.purpose == Purpose::Tests {
            server.envs(LESS_CPU);
        }
        let mut process = Process::spawn(&mut server, self.dir.file("apiserver.log"));
        process.until("the API server", || self.get("/readyz").is_some());
        *self.api_server.lock().unwrap() = Some(process);
    }

    pub fn stop_api_server(&self) {
        self.api_server.lock().unwrap().take();
    }

    /// The body, if the API server answers with 200.
    pub fn get(&self, path: &str) -> Option<String> {
        let request = self.agent.get(format!("{}{path}", self.url));
        let response = request.header("authorization", format!("Bearer {}", self.token)).call().ok()?;
        (response.status() == 200).then(|| response.into_body().read_to_string().ok())?
    }
}
