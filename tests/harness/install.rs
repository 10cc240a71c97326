//! Installs the manifests that we ship. With no node there is nothing behind a Service, so the one change made is
//! that each webhook is called by a loopback URL.

use base64::Engine;
use serde_json::{Value, json};

use super::objects::{Manifest, RELOAD, crd, deployment, namespace, object};
use super::process::{eventually, free_port, run};
use super::{Cluster, ROOT, Serve};

pub struct Install {
    /// The port that the API server calls.
    pub port: u16,
    /// With the rights of the shipped service account.
    pub kubeconfig: String,
    pub webhooks: Vec<Value>,
}

pub fn parse(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

/// The first of the rendered objects that has this kind.
pub fn find(objects: &[Value], kind: &str) -> Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("no {kind}")).clone()
}

/// The value that the rendered Deployment gives to `SECRETWIRE_{name}`.
pub fn variable(objects: &[Value], name: &str) -> Value {
    let env = find(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["env"].clone();
    env.as_array()
        .unwrap()
        .iter()
        .find(|v| v["name"] == format!("SECRETWIRE_{name}"))
        .map_or(Value::Null, |v| v["value"].clone())
}

impl Cluster {
    /// Serves ExternalSecrets through a stand-in definition that takes any fields. No ESO runs.
    pub fn define_external_secrets(&self, version: &str) {
        self.define("external-secrets.io", "ExternalSecret", version);
    }

    pub fn define(&self, group: &str, kind: &str, version: &str) {
        self.create(&crd(group, kind, version)).ok();
        let probe = object(&format!("{group}/{version}"), kind, "default", "probe");
        eventually("the kind to be served", || self.dry_run(&probe).status == 201);
    }

    /// Installs the real definition of reports for `openreports.io` or `wgpolicyk8s.io`.
    pub fn define_reports(&self, group: &str) {
        let folder = run(&mut std::process::Command::new(format!("{ROOT}/tests/report-definitions.sh")), "").ok().out;
        let file = format!("{}/{group}.yaml", folder.trim());
        self.kubectl(&format!("apply --server-side -f {file}"), "").ok();
        eventually("the definition", || {
            self.kubectl(&format!("wait --for condition=Established -f {file}"), "").success
        });
    }

    pub fn render_kustomization(&self, path: &str) -> Vec<Value> {
        parse(&run(self.client("kubectl").args(["kustomize", &format!("{ROOT}/{path}")]), "").ok().out)
    }

    pub fn render_chart(&self, values: &Value) -> Vec<Value> {
        let mut helm = self.client("helm");
        helm.args(["template", "secretwire", &format!("{ROOT}/manifests/chart"), "-n", "secretwire", "-f", "-"]);
        let mut objects = parse(&run(&mut helm, values.to_string()).ok().out);
        objects.insert(0, namespace("secretwire", ""));
        objects
    }

    pub fn install(&self) -> Install {
        self.install_objects(self.render_kustomization("manifests"), true)
    }

    /// With `trusted`, the webhooks get the `caBundle` for the certificate in this cluster's `tls` folder.
    pub fn install_objects(&self, mut objects: Vec<Value>, trusted: bool) -> Install {
        let port = free_port();
        let ca = base64::engine::general_purpose::STANDARD.encode(std::fs::read(self.dir.file("tls/ca.crt")).unwrap());
        objects.retain(|object| object["kind"] != "Deployment");
        for webhook in objects.iter_mut().filter_map(|object| object.get_mut("webhooks")?.as_array_mut()).flatten() {
            let path = webhook["clientConfig"]["service"]["path"].as_str().unwrap();
            webhook["clientConfig"] = json!({"url": format!("https://127.0.0.1:{port}{path}")});
            if trusted {
                webhook["clientConfig"]["caBundle"] = json!(ca);
            }
        }
        self.apply(&json!({"apiVersion": "v1", "kind": "List", "items": objects})).ok();
        objects.retain(|object| object.get("webhooks").is_some());
        Install { port, kubeconfig: self.kubeconfig_for("secretwire", "secretwire"), webhooks: objects }
    }

    /// Changes a namespace's mode, and waits until the webhook denies by it.
    pub fn deny_from_now_on(&self, ns: &str) {
        self.patch(&namespace(ns, ""), namespace(ns, "validate=deny")).ok();
        eventually("the new mode", || self.dry_run(&deployment(ns, "probe", &[]).annotated(RELOAD, "(")).status == 403);
    }

    /// Waits until the API server has taken up the mutating configuration and its calls arrive.
    pub fn await_calls(&self, serve: &Serve, namespace: &str) {
        let before = serve.reviews("mutate");
        eventually("the API server to call the webhooks", || {
            self.dry_run(&deployment(namespace, "probe", &[]));
            serve.reviews("mutate") > before
        });
    }
}

/// A cluster that serves ExternalSecrets, with the shipped manifests and one replica that is being called.
pub struct Stack {
    pub serve: Serve,
    pub install: Install,
    pub cluster: Cluster,
}

impl Stack {
    pub fn start(args: &str) -> Self {
        let cluster = Cluster::start();
        cluster.define_external_secrets("v1");
        let install = cluster.install();
        let serve = Serve::start(&cluster, &install, args);
        Self { serve, install, cluster }
    }

    pub fn restart(&mut self, args: &str) {
        self.serve.stop();
        self.serve = Serve::start(&self.cluster, &self.install, args);
    }
}
