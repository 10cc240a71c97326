//! Apps that log in to a real PostgreSQL, with a password that the real ESO fetches from a real Vault.
//!
//! ```text
//! Vault ─> ESO ─> Secret `db` of each namespace ─> app ─> PostgreSQL
//! ```
//!
//! PostgreSQL, Vault and ESO are processes in the node's network namespace. The apps are pods.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::chain::Chain;
use crate::harness::cluster::unique;
use crate::harness::process::{Process, Scratch, run};
use crate::harness::*;
use crate::node::{Node, running};

/// The user that the database starts with.
pub const FIRST_USER: &str = "shop";
pub const FIRST_PASSWORD: &str = "the-first-password";
/// The remote key, whose properties are `username` and `password`.
pub const REMOTE_KEY: &str = "prod/db";

const ESO: &str = "external-secrets.io/v1";
/// The node's address, as pods reach it.
const POSTGRES_HOST: &str = "10.244.0.1";
const VAULT_ADDRESS: &str = "127.0.0.1:8200";
const VAULT_TOKEN: &str = "the-root-token";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// It logs in twice a second, and serves `/ready` while that works. After its first login it also keeps one session open.
const APP: &str = r#"
export PGUSER=$username PGPASSWORD=$password
/busybox httpd -p 8080 -h /dev/shm
while true; do
  if /bin/psql -c 'select 1' >/dev/null; then
    [ -n "$session" ] || { /busybox sleep 86400 | PGAPPNAME=$namespace/$HOSTNAME /bin/psql & session=$!; }
    : >/dev/shm/ready
  else
    /busybox rm -f /dev/shm/ready
  fi
  /busybox sleep 0.5
done"#;
const READ_FILES: &str = "username=$(/busybox cat /db/username) password=$(/busybox cat /db/password)";

pub enum Reloader {
    Running,
    Absent,
}

/// What the test made is removed when this is dropped.
pub struct Database {
    /// The name of the ClusterSecretStore.
    pub store: String,
    postgres: Postgres,
    _vault: Process,
    chain: Chain,
}

impl Database {
    /// Installs secretwire with these arguments for Helm, on a node that has nothing left of earlier tests.
    pub fn start(reloader: Reloader, helm_args: &str) -> Self {
        let chain = Chain::new();
        remove_test_namespaces(&chain.node);
        let (postgres, vault) = (Postgres::start(), start_vault(&chain.node));
        let database = Self { store: unique("vault"), postgres, _vault: vault, chain };
        database.create_user(FIRST_USER, FIRST_PASSWORD);
        database.write_to_vault(FIRST_USER, FIRST_PASSWORD);
        database.node().release(helm_args);
        match reloader {
            Reloader::Running => database.chain.install_reloader(),
            Reloader::Absent => {}
        }
        database.create_store();
        database
    }

    pub fn node(&self) -> &Node {
        &self.chain.node
    }

    fn create_store(&self) {
        let (node, ns) = (self.node(), self.node().namespace(""));
        node.create(&object("v1", "Secret", &ns, "vault").with(json!({"stringData": {"token": VAULT_TOKEN}}))).ok();
        let store = object(ESO, "ClusterSecretStore", "", &self.store).with(json!({"spec": {"provider": {"vault": {
            "server": format!("http://{VAULT_ADDRESS}"), "path": "secret", "version": "v2",
            "auth": {"tokenSecretRef": {"namespace": ns, "name": "vault", "key": "token"}},
        }}}}));
        node.create(&store).ok();
        eventually("the store", || node.get(&store)["status"]["conditions"][0]["status"] == "True");
    }

    /// A new namespace, whose ExternalSecret `db` has synced the Secret `db`.
    pub fn namespace(&self, refresh_interval: &str) -> String {
        let ns = self.node().namespace("");
        let entry = |key| json!({"secretKey": key, "remoteRef": {"key": REMOTE_KEY, "property": key}});
        self.node().create_synced(&object(ESO, "ExternalSecret", &ns, "db").with(json!({"spec": {
            "refreshInterval": refresh_interval,
            "secretStoreRef": {"kind": "ClusterSecretStore", "name": self.store},
            "data": [entry("username"), entry("password")],
        }})));
        ns
    }

    /// Creates the apps, and returns once each is up and clearly older than whatever comes next.
    pub fn deploy(&self, apps: &[Value]) {
        for app in apps {
            self.node().create(app).ok();
        }
        let is_ready = |app: &Value| self.node().get(app)["status"]["readyReplicas"] == app["spec"]["replicas"];
        eventually("the apps to log in", || apps.iter().all(is_ready));
        kubelet::let_time_pass();
    }

    /// In PostgreSQL and then in Vault. The old password stops working at once, and open sessions stay open.
    pub fn change_password(&self, user: &str, password: &str) {
        self.sql(&format!("alter role {user} password '{password}'"));
        self.write_to_vault(user, password);
    }

    /// In PostgreSQL only.
    pub fn create_user(&self, user: &str, password: &str) {
        self.sql(&format!("create role {user} login password '{password}'"));
    }

    /// In Vault only.
    pub fn write_to_vault(&self, user: &str, password: &str) {
        let request = self.node().agent.post(format!("http://{VAULT_ADDRESS}/v1/secret/data/{REMOTE_KEY}"));
        let body = json!({"data": {"username": user, "password": password}}).to_string();
        let response = request.header("x-vault-token", VAULT_TOKEN).send(body).unwrap();
        assert_eq!(response.status(), 200, "{:?}", response.into_body().read_to_string());
    }

    /// The pods that keep a session open as this user, as sorted lines of `namespace/name`.
    pub fn sessions(&self, user: &str) -> Vec<String> {
        let filter = format!("usename = '{user}' and application_name like '%/%'");
        let rows = self.sql(&format!("select application_name from pg_stat_activity where {filter} order by 1"));
        rows.lines().map(str::to_owned).collect()
    }

    /// Runs a statement as the superuser, and gives its rows.
    pub fn sql(&self, statement: &str) -> String {
        self.postgres.psql(statement).ok().out
    }

    /// Whether the app has a ready pod that is not terminating.
    pub fn is_up(&self, app: &Value) -> bool {
        let [ns, name] = ["namespace", "name"].map(|field| app["metadata"][field].as_str().unwrap());
        let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        self.node().list(&format!("/api/v1/namespaces/{ns}/pods?labelSelector=app={name}")).iter().any(|pod| {
            pod["metadata"]["deletionTimestamp"].is_null()
                && pod["status"]["conditions"].as_array().is_some_and(|conditions| conditions.iter().any(is_ready))
        })
    }

    /// How long each app was not up while `body` ran. Readiness is probed once a second, which limits the precision.
    pub fn outages(&self, apps: &[Value], body: impl FnOnce()) -> Vec<Duration> {
        let (mut outages, mut last_look) = (vec![Duration::ZERO; apps.len()], Instant::now());
        let look = || {
            let elapsed = std::mem::replace(&mut last_look, Instant::now()).elapsed();
            for (app, outage) in apps.iter().zip(&mut outages) {
                if !self.is_up(app) {
                    *outage += elapsed;
                }
            }
        };
        self.node().meanwhile(look, body);
        outages
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.node().kubectl("get pods,externalsecrets -A", "").out);
            for pod in self.node().list("/api/v1/pods?labelSelector=app") {
                let [ns, name] = ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
                eprintln!("{ns}/{name}: {}", self.node().kubectl(&format!("-n {ns} logs {name} --tail 3"), "").out);
            }
        }
        // With Vault gone, these would be findings in later tests.
        self.node().kubectl("delete externalsecrets -A --all --timeout 60s", "");
        self.node().kubectl(&format!("delete clustersecretstore {} --timeout 60s", self.store), "");
    }
}

/// A Deployment of one pod, which takes the Secret `db` as environment variables.
pub fn deployment_with_env(namespace: &str, name: &str) -> Value {
    logging_in(running(namespace, name, &["db"], APP))
}

/// A StatefulSet of one pod, which mounts the Secret `db` and reads its files once, at its start.
pub fn stateful_set_with_files(namespace: &str, name: &str) -> Value {
    let mut app = logging_in(running(namespace, name, &[], &format!("{READ_FILES}{APP}")));
    let pod = &mut app["spec"]["template"]["spec"];
    pod["volumes"] = json!([{"name": "db", "secret": {"secretName": "db"}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "db", "mountPath": "/db"}]);
    app.with(json!({"kind": "StatefulSet"}))
}

fn logging_in(mut app: Value) -> Value {
    let variables = json!([
        {"name": "namespace", "value": app["metadata"]["namespace"]},
        {"name": "PGHOST", "value": POSTGRES_HOST},
        {"name": "PGDATABASE", "value": "postgres"},
    ]);
    // A slow answer is no outage, and a refused login is one at once.
    let probe = json!({
        "httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 1,
    });
    let container = &mut app["spec"]["template"]["spec"]["containers"][0];
    *container = container.with(json!({"image": "psql:local", "env": variables, "readinessProbe": probe}));
    app
}

/// So that a command with `-A` sees only this test's objects.
fn remove_test_namespaces(node: &Node) {
    let test_namespaces = || {
        let mut namespaces = node.list("/api/v1/namespaces");
        namespaces.retain(|namespace| namespace["metadata"]["name"].as_str().unwrap().starts_with("team-"));
        namespaces
    };
    for namespace in test_namespaces() {
        let path = format!("/api/v1/namespaces/{}", namespace["metadata"]["name"].as_str().unwrap());
        node.request("DELETE", &path, None);
    }
    eventually("the namespaces of earlier tests to go", || test_namespaces().is_empty());
}

/// In dev mode, which keeps its data in memory and has a key-value engine at `secret`.
fn start_vault(node: &Node) -> Process {
    let mut server = binaries::command("vault");
    server.env_clear().env("HOME", &node.dir.path).args(["server", "-dev", "-dev-no-store-token"]);
    server.args(["-dev-listen-address", VAULT_ADDRESS, "-dev-root-token-id", VAULT_TOKEN]);
    let mut vault = Process::spawn(&mut server, node.dir.file(&(unique("vault") + ".log")));
    vault.until("Vault's key-value engine", || {
        let request = node.agent.get(format!("http://{VAULT_ADDRESS}/v1/secret/config"));
        request.header("x-vault-token", VAULT_TOKEN).call().is_ok_and(|response| response.status() == 200)
    });
    vault
}

struct Postgres {
    _server: Process,
    dir: Scratch,
}

impl Postgres {
    /// The superuser needs no password on the Unix socket. Everyone needs one over TCP.
    fn start() -> Self {
        let dir = Scratch::new();
        std::os::unix::fs::chown(&dir.path, Some(NOBODY), Some(NOBODY)).unwrap();
        let mut initdb = Self::program("initdb", &dir);
        run(initdb.args(["-D", "data", "-U", "postgres", "--no-sync"]), "").ok();
        dir.write("data/pg_hba.conf", "local all postgres trust\nhost all all samenet scram-sha-256\n");
        let mut server = Self::program("postgres", &dir);
        server.args(["-D", "data", "-F", "-h", POSTGRES_HOST, "-k"]).arg(&dir.path);
        // It is killed in the end, and would leave files in /dev/shm.
        server.args(["-c", "dynamic_shared_memory_type=mmap"]);
        let postgres = Self { _server: Process::spawn(&mut server, dir.file("postgres.log")), dir };
        eventually("PostgreSQL", || postgres.psql("select 1").success);
        postgres
    }

    fn program(name: &str, dir: &Scratch) -> Command {
        let folder = std::env::var("SECRETWIRE_POSTGRES").expect("run this through tests/node/run.sh");
        let mut program = Command::new(format!("{folder}/{name}"));
        program.env_clear().current_dir(&dir.path).uid(NOBODY).gid(NOBODY);
        program
    }

    fn psql(&self, statement: &str) -> Output {
        let mut psql = Self::program("psql", &self.dir);
        psql.args(["--no-psqlrc", "--no-align", "--tuples-only", "-U", "postgres", "-h"]).arg(&self.dir.path);
        run(psql.args(["-c", statement]), "")
    }
}
