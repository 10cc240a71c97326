//! A real Prometheus with the shipped alerts. The one change to those is that each fires after two seconds.

use serde_json::{Value, json};

use super::binaries::command;
use super::process::{Process, free_port};
use super::{Cluster, ROOT};

pub struct Prometheus {
    _process: Process,
    url: String,
    agent: ureq::Agent,
}

impl Prometheus {
    /// Each target is a host and a port.
    pub fn start(cluster: &Cluster, targets: &[String]) -> Self {
        let alerts = std::fs::read_to_string(format!("{ROOT}/manifests/chart/files/alerts.yaml")).unwrap();
        let alerts = regex::Regex::new(r"for: \d+[mh]").unwrap().replace_all(&alerts, "for: 2s");
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [cluster.dir.write("prometheus/alerts.yaml", alerts.as_bytes())],
            "scrape_configs": [{"job_name": "secretwire", "honor_labels": true, "static_configs": [{"targets": targets}]}],
        });
        let address = format!("127.0.0.1:{}", free_port());
        let mut prometheus = command("prometheus");
        prometheus.args(["--config.file", &cluster.dir.write("prometheus/config.yaml", config.to_string())]);
        prometheus.args([
            "--storage.tsdb.path",
            &cluster.dir.file("prometheus/data"),
            "--web.listen-address",
            &address,
        ]);
        let mut process = Process::spawn(&mut prometheus, cluster.dir.file("prometheus/log"));
        let (url, agent) = (format!("http://{address}"), cluster.agent.clone());
        process.until("Prometheus", || agent.get(format!("{url}/-/ready")).call().is_ok_and(|r| r.status() == 200));
        Self { _process: process, url, agent }
    }

    fn data(&self, path: &str) -> Value {
        let text = self.agent.get(format!("{}{path}", self.url)).call().unwrap().into_body().read_to_string().unwrap();
        let mut answer: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(answer["status"], "success", "{path}: {text}");
        answer["data"].take()
    }

    pub fn query(&self, query: &str) -> Vec<Value> {
        let query: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        self.data(&format!("/api/v1/query?query={query}"))["result"].as_array().unwrap().clone()
    }

    /// Each has its `labels` and `annotations`.
    pub fn firing(&self, name: &str) -> Vec<Value> {
        let mut alerts = self.data("/api/v1/alerts")["alerts"].as_array().unwrap().clone();
        alerts.retain(|alert| alert["state"] == "firing" && alert["labels"]["alertname"] == name);
        alerts
    }
}
