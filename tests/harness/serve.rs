//! One running `secretwire serve`.

use std::process::Command;
use std::sync::Arc;

use serde_json::Value;

use super::cluster::unique;
use super::control_plane::ControlPlane;
use super::process::{Process, eventually, free_port, secretwire};
use super::{Cluster, Install};

pub struct Serve {
    pub process: Process,
    pub url: String,
    pub port: u16,
    pub ops: String,
    agent: ureq::Agent,
    /// No other test gets the control plane while this process may still write to it.
    _plane: Option<Arc<ControlPlane>>,
}

impl Serve {
    /// The replica that the API server calls, once it does.
    pub fn start(cluster: &Cluster, install: &Install, args: &str) -> Self {
        let serve = Self::spawn(cluster, &install.kubeconfig, install.port, args).ready();
        cluster.await_calls(&serve, "default");
        serve
    }

    /// Another replica, which the API server does not call.
    pub fn second(cluster: &Cluster, install: &Install, args: &str) -> Self {
        Self::spawn(cluster, &install.kubeconfig, free_port(), args).ready()
    }

    pub fn spawn(cluster: &Cluster, kubeconfig: &str, port: u16, args: &str) -> Self {
        Self::spawn_with(cluster, kubeconfig, port, args, Some(&cluster.dir.file("tls")))
    }

    pub fn spawn_with(cluster: &Cluster, kubeconfig: &str, port: u16, args: &str, tls_dir: Option<&str>) -> Self {
        let mut command = secretwire();
        command.arg("serve").args(args.split_ascii_whitespace());
        command.env("SECRETWIRE_NAMESPACE", "secretwire").envs(tls_dir.map(|dir| ("SECRETWIRE_TLS_DIR", dir)));
        Self::launch(cluster, command, kubeconfig, port)
    }

    /// Runs `program` with the arguments and variables of secretwire's Deployment, which must mount no certificate.
    pub fn as_pod_of(deployment: &Value, mut program: Command, cluster: &Cluster, kubeconfig: &str, port: u16) -> Self {
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        program.args(container["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
        for variable in container["env"].as_array().unwrap() {
            program.env(variable["name"].as_str().unwrap(), variable["value"].as_str().unwrap());
        }
        Self::launch(cluster, program, kubeconfig, port)
    }

    fn launch(cluster: &Cluster, mut command: Command, kubeconfig: &str, port: u16) -> Self {
        let ops = format!("127.0.0.1:{}", free_port());
        command.args(["--listen", &format!("127.0.0.1:{port}"), "--ops-listen", &ops]).env("KUBECONFIG", kubeconfig);
        let process = Process::spawn(&mut command, cluster.dir.file(&(unique("serve") + ".log")));
        let mut serve = Self {
            process,
            url: format!("https://127.0.0.1:{port}"),
            port,
            ops,
            agent: cluster.agent.clone(),
            _plane: cluster.plane.clone(),
        };
        serve.until("serve to listen", |serve| serve.ops("/livez").0 == 200);
        serve
    }

    pub fn ready(mut self) -> Self {
        self.until("serve to be ready", |serve| serve.ops("/readyz").0 == 200);
        self
    }

    fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        eventually(what, || {
            assert!(self.process.exit_status().is_none(), "serve ended:\n{}", self.process.log());
            holds(self)
        });
    }

    pub fn stop(&mut self) {
        if self.process.exit_status().is_none() {
            self.process.signal("KILL");
            eventually("serve to end", || self.process.exit_status().is_some());
        }
    }

    /// The status is 0 when nothing answers.
    pub fn ops(&self, path: &str) -> (u16, String) {
        let response = self.agent.get(format!("http://{}{path}", self.ops)).call();
        response.map_or((0, String::new()), |r| (r.status().as_u16(), r.into_body().read_to_string().unwrap()))
    }

    /// The sum of the series that begin like this, after `secretwire_`.
    pub fn metric(&self, start: &str) -> f64 {
        let (text, start) = (self.ops("/metrics").1, format!("secretwire_{start}"));
        text.lines()
            .filter(|line| line.starts_with(&start))
            .map(|l| l.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    /// How many reviews `mutate` or `validate` has answered.
    pub fn reviews(&self, webhook: &str) -> f64 {
        self.metric(&format!("admission_decisions_total{{webhook=\"{webhook}\""))
    }

    /// Its log lines that have a field `event`, for one namespace. It must log as JSON.
    pub fn record(&self, namespace: &str) -> Vec<Value> {
        record_in(&self.process.log(), namespace)
    }

    pub fn post(&self, path: &str, content_type: &str, body: &[u8]) -> (u16, String) {
        self.try_post(path, content_type, body).unwrap()
    }

    pub fn try_post(&self, path: &str, content_type: &str, body: &[u8]) -> Result<(u16, String), ureq::Error> {
        let response = self.agent.post(format!("{}{path}", self.url)).content_type(content_type).send(body)?;
        Ok((response.status().as_u16(), response.into_body().read_to_string()?))
    }

    /// The `response` to a review that is sent directly.
    pub fn review(&self, path: &str, review: &Value) -> Value {
        let (status, body) = self.post(path, "application/json", review.to_string().as_bytes());
        assert_eq!(status, 200, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["response"].take()
    }
}

pub fn record_in(log: &str, namespace: &str) -> Vec<Value> {
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|line| line["event"].is_string() && line["namespace"] == namespace).collect()
}

impl Drop for Serve {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.log();
            eprintln!("the end of serve's log:\n{}", &log[log.ceil_char_boundary(log.len().saturating_sub(3000))..]);
        }
    }
}
