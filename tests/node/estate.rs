//! Pods of every owner, which read their Secrets in every way and print what they hold.

use std::collections::BTreeMap;

use crate::harness::*;
use crate::node::Node;

/// `frozen` is immutable, and the one program that reads `live` rereads its files. Each has the keys `a` and `b`.
pub const SECRETS: [&str; 4] = ["db", "cache", "frozen", "live"];

#[derive(Clone, Copy)]
enum Reads {
    Variable(&'static str),
    AllVariables,
    SubPath(&'static str),
    FilesOnce,
    FilesAlways,
}

/// The owner's kind and name, the Secret, how it is read, and the grace period in seconds.
const READERS: [(&str, &str, &str, Reads, u32); 13] = [
    ("Deployment", "reads-a", "db", Reads::Variable("a"), 1),
    ("Deployment", "reads-b", "db", Reads::Variable("b"), 1),
    ("Deployment", "slow", "db", Reads::AllVariables, 25),
    ("StatefulSet", "sub-path", "db", Reads::SubPath("a"), 1),
    ("DaemonSet", "files", "db", Reads::FilesOnce, 1),
    ("Job", "job", "db", Reads::Variable("b"), 1),
    ("CronJob", "cron", "cache", Reads::AllVariables, 1),
    ("ReplicaSet", "replicas", "cache", Reads::SubPath("b"), 1),
    ("Widget", "custom", "cache", Reads::Variable("a"), 1),
    ("Pod", "bare", "cache", Reads::FilesOnce, 1),
    ("Deployment", "frozen-variables", "frozen", Reads::AllVariables, 1),
    ("Pod", "frozen-files", "frozen", Reads::FilesOnce, 1),
    ("Deployment", "rereads", "live", Reads::FilesAlways, 1),
];

/// What one running container holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Held {
    pub pod: String,
    pub container_id: String,
    pub secret: String,
    pub values: BTreeMap<String, String>,
    pub is_draining: bool,
}

pub struct Estate<'a> {
    node: &'a Node,
    pub ns: String,
    /// The pods that no controller would make again.
    unattended: Vec<Value>,
    data: BTreeMap<&'static str, BTreeMap<String, String>>,
}

fn template(name: &str, secret: &str, reads: Reads, grace: u32) -> Value {
    let from_files = "a=$(/busybox cat /s/a) b=$(/busybox cat /s/b)";
    let files = json!({"volumeMounts": [{"name": "s", "mountPath": "/s"}]});
    let (fields, values) = match reads {
        Reads::Variable(key) => (
            json!({"env": [{"name": key, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}]}),
            format!("{key}=${key}"),
        ),
        Reads::AllVariables => (json!({"envFrom": [{"secretRef": {"name": secret}}]}), "a=$a b=$b".to_owned()),
        Reads::SubPath(key) => (
            json!({"volumeMounts": [{"name": "s", "mountPath": "/value", "subPath": key}]}),
            format!("{key}=$(/busybox cat /value)"),
        ),
        Reads::FilesOnce | Reads::FilesAlways => (files, from_files.to_owned()),
    };
    let rereads = matches!(reads, Reads::FilesAlways);
    let again = if rereads { format!("echo {values}") } else { ":".to_owned() };
    let script = format!("echo {values}; trap 'exit 1' USR1; while /busybox sleep 0.5; do {again}; done");
    let volumes = fields.get("volumeMounts").map(|_| json!([{"name": "s", "secret": {"secretName": secret}}]));
    let container = json!({"name": "main", "image": "busybox:local", "command": ["/busybox", "sh", "-c", script]});
    json!({
        "metadata": {
            "labels": {"app": name, "reads": secret},
            "annotations": {"secretwire.dev/reloads-files": rereads.to_string()},
        },
        "spec": {"containers": [container.with(fields)], "volumes": volumes, "terminationGracePeriodSeconds": grace},
    })
}

impl<'a> Estate<'a> {
    pub fn new(node: &'a Node) -> Self {
        node.define("example.com", "Widget", "v1");
        let mut estate = Self { node, ns: node.namespace(""), unattended: Vec::new(), data: BTreeMap::new() };
        for name in SECRETS {
            estate.data.insert(name, ["a", "b"].map(|key| (key.to_owned(), cluster::unique("value"))).into());
            node.create(&estate.secret(name)).ok();
        }
        for (kind, name, secret, reads, grace) in READERS {
            estate.create(kind, name, template(name, secret, reads, grace));
        }
        estate.await_all_running();
        estate
    }

    fn secret(&self, name: &str) -> Value {
        let fields = json!({"data": null, "stringData": self.data[name], "immutable": name == "frozen"});
        managed_secret(&self.ns, name).with(fields)
    }

    fn create(&mut self, kind: &str, name: &str, template: Value) {
        let (node, ns) = (self.node, &self.ns);
        let to_completion = template.with(json!({"spec": {"restartPolicy": "OnFailure"}}));
        let job = json!({"spec": {"template": to_completion, "backoffLimit": 1000}});
        let pod = template.with(object("v1", "Pod", ns, name));
        let made = match kind {
            "Job" => object("batch/v1", kind, ns, name).with(job),
            "CronJob" => {
                object("batch/v1", kind, ns, name).with(json!({"spec": {"schedule": "0 0 29 2 *", "jobTemplate": job}}))
            }
            "Widget" => {
                let widget = node.create(&object("example.com/v1", kind, ns, name)).ok().body;
                let uid = &widget["metadata"]["uid"];
                let owner =
                    json!({"apiVersion": "example.com/v1", "kind": kind, "name": name, "uid": uid, "controller": true});
                pod.with(json!({"metadata": {"ownerReferences": [owner]}}))
            }
            "Pod" => pod,
            _ => object("apps/v1", kind, ns, name)
                .with(json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": template}})),
        };
        node.create(&made).ok();
        if kind == "CronJob" {
            node.kubectl(&format!("-n {ns} create job {name}-1 --from cronjob/{name}"), "").ok();
        } else if made["kind"] == "Pod" {
            self.unattended.push(made);
        }
    }

    /// Makes again the pods that are gone and have no controller.
    pub fn tend(&self) {
        for pod in &self.unattended {
            assert!([201, 409].contains(&self.node.create(pod).status));
        }
    }

    fn await_all_running(&self) {
        eventually("every pod to run", || {
            self.tend();
            self.read().iter().filter(|held| !held.is_draining).count() == READERS.len()
        });
    }

    pub fn rotate(&mut self, name: &'static str, key: &str) {
        self.data.get_mut(name).unwrap().insert(key.to_owned(), cluster::unique("value"));
        let secret = self.secret(name);
        if name == "frozen" {
            self.node.delete(&secret);
            self.node.create(&secret).ok();
        } else {
            self.node.patch(&secret, json!({"stringData": self.data[name]})).ok();
        }
    }

    pub fn is_current(&self, held: &Held) -> bool {
        held.values.iter().all(|(key, value)| self.data[held.secret.as_str()][key] == *value)
    }

    /// Asks each running container. One that has printed nothing yet is left out.
    pub fn read(&self) -> Vec<Held> {
        let ask = |pod: &Value| {
            let status = &pod["status"]["containerStatuses"][0];
            status["state"].get("running")?;
            let request = self.node.agent.get(format!("{}{}/log?tailLines=1", self.node.url, pod_path(pod)));
            let response = request.header("authorization", format!("Bearer {}", self.node.token)).call().unwrap();
            let line = response.into_body().read_to_string().unwrap();
            let pairs = line.split_whitespace().filter_map(|word| word.split_once('='));
            let values = pairs.filter(|(_, value)| value.starts_with("value-"));
            let values: BTreeMap<_, _> = values.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
            (!values.is_empty()).then(|| Held {
                pod: pod["metadata"]["name"].as_str().unwrap().to_owned(),
                container_id: status["containerID"].as_str().unwrap().to_owned(),
                secret: pod["metadata"]["labels"]["reads"].as_str().unwrap().to_owned(),
                values,
                is_draining: !pod["metadata"]["deletionTimestamp"].is_null(),
            })
        };
        self.node.pods(&self.ns).iter().filter_map(ask).collect()
    }
}

fn pod_path(pod: &Value) -> String {
    pod.with(json!({"apiVersion": "v1", "kind": "Pod"})).path()
}
