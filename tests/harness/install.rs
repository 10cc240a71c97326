//! Installs the manifests that we ship. With no node there is nothing behind a Service, so the one change made is
//! that each webhook is called by a loopback URL.

use std::sync::OnceLock;

use base64::Engine;
use serde_json::{Value, json};

use super::cluster::SERVICE_ACCOUNT;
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
        let definition = self.create(&crd(group, kind, version)).ok().body;
        self.await_established(&definition);
        let probe = object(&format!("{group}/{version}"), kind, "default", "probe");
        eventually("the kind to be served", || self.dry_run(&probe).status == 201);
    }

    /// Applies the definitions in a file, and waits for them.
    pub fn define_from(&self, file: &str) {
        let names = self.kubectl(&format!("apply --server-side --validate=false -o name -f {file}"), "").ok().out;
        for (_, name) in
            names.lines().filter_map(|line| line.split_once("customresourcedefinition.apiextensions.k8s.io/"))
        {
            self.await_established(&object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name));
        }
    }

    /// The API server delays each create by two seconds while a definition is new, so this also dates it back.
    fn await_established(&self, definition: &Value) {
        eventually("the definition", || {
            let mut stored = self.get(definition);
            let mut conditions = stored["status"]["conditions"].as_array_mut().into_iter().flatten();
            let Some(established) = conditions.find(|each| each["type"] == "Established" && each["status"] == "True")
            else {
                return false;
            };
            established["lastTransitionTime"] = json!("2020-01-01T00:00:00Z");
            self.request("PUT", &format!("{}/status", definition.path()), Some(&stored)).status == 200
        });
    }

    /// Installs the real definition of reports for `openreports.io` or `wgpolicyk8s.io`.
    pub fn define_reports(&self, group: &str) {
        let folder = run(&mut std::process::Command::new(format!("{ROOT}/tests/report-definitions.sh")), "").ok().out;
        self.define_from(&format!("{}/{group}.yaml", folder.trim()));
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
        static SHIPPED: OnceLock<Vec<Value>> = OnceLock::new();
        self.install_objects(SHIPPED.get_or_init(|| self.render_kustomization("manifests")).clone(), true)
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
        for object in &objects {
            let path = format!("{}?fieldManager=installer&force=true&fieldValidation=Strict", object.path());
            self.send("PATCH", &path, "application/apply-patch+yaml", Some(object))
                .expect("the API server answers")
                .ok();
        }
        for kind in ["ClusterRole", "Role"] {
            let role = objects.iter().find(|role| role["kind"] == kind && role["metadata"]["name"] == "secretwire");
            role.inspect(|role| self.await_granted(role));
        }
        objects.retain(|object| object.get("webhooks").is_some());
        Install { port, kubeconfig: self.kubeconfig_for("secretwire", "secretwire"), webhooks: objects }
    }

    /// The API server authorises from a cache, which may not have a new role of ours yet.
    fn await_granted(&self, role: &Value) {
        let Some(rule) = role["rules"].get(0) else { return };
        let attributes = json!({
            "namespace": role["metadata"]["namespace"], "group": rule["apiGroups"][0], "resource": rule["resources"][0],
            "name": rule["resourceNames"][0], "verb": rule["verbs"][0],
        });
        let review = object("authorization.k8s.io/v1", "SubjectAccessReview", "", "")
            .with(json!({"spec": {"user": SERVICE_ACCOUNT, "resourceAttributes": attributes}}));
        eventually("our rights", || self.create(&review).ok().body["status"]["allowed"] == true);
    }

    /// The same for a user. `action` is as for `kubectl auth can-i`.
    pub fn await_allowed(&self, user: &str, namespace: &str, action: &str) {
        eventually("the role", || self.kubectl(&format!("-n {namespace} auth can-i {action} --as {user}"), "").success);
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
