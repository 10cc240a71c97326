//! Manifests, as JSON values.

use base64::Engine;
use serde_json::{Map, Value, json};

pub const SEARCH: &str = "reloader.stakater.com/search";
pub const MATCH: &str = "reloader.stakater.com/match";
pub const AUTO: &str = "reloader.stakater.com/auto";
pub const RELOAD: &str = "secret.reloader.stakater.com/reload";
pub const CONFIGMAP_RELOAD: &str = "configmap.reloader.stakater.com/reload";
pub const WIRED: &str = "secretwire.dev/wired";
pub const STAMP: &str = "secretwire.dev/rotation";
pub const IGNORE: &str = "secretwire.dev/ignore";
pub const ESO_LABEL: &str = "reconcile.external-secrets.io/managed";
pub const DATA_HASH: &str = "reconcile.external-secrets.io/data-hash";

pub trait Manifest: Sized {
    /// Merges fields in, as a JSON merge patch would.
    fn with(&self, fields: Value) -> Value;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn collection(&self) -> String;
    fn path(&self) -> String;

    fn annotated(&self, key: &str, value: &str) -> Value {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn pod_annotated(&self, key: &str, value: &str) -> Value {
        self.with(json!({"spec": {"template": {"metadata": {"annotations": {key: value}}}}}))
    }

    fn is_wired(&self) -> bool {
        self.annotation(WIRED) == Some("true") && self.annotation(SEARCH).or(self.annotation(MATCH)) == Some("true")
    }
}

impl Manifest for Value {
    fn with(&self, fields: Value) -> Value {
        let mut merged = self.clone();
        json_patch::merge(&mut merged, &fields);
        merged
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn collection(&self) -> String {
        let (version, kind) = (self["apiVersion"].as_str().unwrap(), self["kind"].as_str().unwrap().to_lowercase());
        let root = if version == "v1" { "api" } else { "apis" };
        let scope =
            self["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        format!(
            "/{root}/{version}{scope}/{}s",
            kind.replace("policy", if kind.ends_with("policy") { "policie" } else { "policy" })
        )
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection(), self["metadata"]["name"].as_str().unwrap())
    }
}

pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if namespace.is_empty() { object } else { object.with(json!({"metadata": {"namespace": namespace}})) }
}

pub fn namespace(name: &str, modes: &str) -> Value {
    let label = |(key, value): (&str, &str)| (format!("secretwire.dev/{key}"), json!(value));
    let labels: Map<_, _> = modes.split_whitespace().filter_map(|mode| mode.split_once('=')).map(label).collect();
    object("v1", "Namespace", "", name).with(json!({"metadata": {"labels": labels}}))
}

pub fn pod_template(name: &str, secrets: &[&str]) -> Value {
    let env_from: Vec<_> = secrets.iter().map(|name| json!({"secretRef": {"name": name}})).collect();
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "app", "envFrom": env_from}]}})
}

/// It has no replicas, where its kind allows that.
pub fn workload(kind: &str, namespace: &str, name: &str, secrets: &[&str]) -> Value {
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": pod_template(name, secrets)});
    let spec = if kind == "DaemonSet" { spec } else { spec.with(json!({"replicas": 0})) };
    object("apps/v1", kind, namespace, name).with(json!({"spec": spec}))
}

pub fn deployment(namespace: &str, name: &str, secrets: &[&str]) -> Value {
    workload("Deployment", namespace, name, secrets)
}

pub fn needing_key(namespace: &str, name: &str, secret: &str, key: &str) -> Value {
    let mut app = deployment(namespace, name, &[]);
    let variable = json!({"name": "VALUE", "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
    app["spec"]["template"]["spec"]["containers"][0]["env"] = json!([variable]);
    app
}

/// It counts only with rights and a ready pod, which `Cluster::run_reloader` gives it.
pub fn reloader(namespace: &str, args: &[&str]) -> Value {
    let containers = json!([{"name": "main", "image": "stakater/reloader", "args": args}]);
    deployment(namespace, "reloader", &[])
        .with(json!({"spec": {"replicas": 1, "template": {"spec": {"containers": containers, "serviceAccountName": "reloader"}}}}))
}

pub fn base64(text: &str) -> String {
    base64::engine::general_purpose::STANDARD.encode(text)
}

pub fn secret(namespace: &str, name: &str) -> Value {
    object("v1", "Secret", namespace, name).with(json!({"data": {"password": base64("first")}}))
}

/// A Secret with the marker that ESO leaves.
pub fn managed_secret(namespace: &str, name: &str) -> Value {
    secret(namespace, name).annotated(DATA_HASH, "0")
}

/// With the labels that Helm gives to the record of a release.
pub fn with_helm_labels(secret: &Value) -> Value {
    secret.with(json!({"metadata": {"labels": {"owner": "helm", "name": "app", "status": "deployed", "version": "1"}}}))
}

pub fn external_secret(namespace: &str, name: &str) -> Value {
    let data = json!([{"secretKey": "password", "remoteRef": {"key": name}}]);
    object("external-secrets.io/v1", "ExternalSecret", namespace, name).with(json!({"spec": {"data": data}}))
}

pub fn crd(group: &str, kind: &str, version: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &format!("{plural}.{group}")).with(
        json!({"spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        }}),
    )
}

/// The review that the API server would send for a create.
pub fn review(object: &Value) -> Value {
    let (group, version) = object["apiVersion"].as_str().unwrap().split_once('/').unwrap_or(("", "v1"));
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "the-uid", "kind": {"group": group, "version": version, "kind": object["kind"]}, "operation": "CREATE",
        "name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"], "object": object,
    }})
}

/// A review's text with the UID first, as the API server sends it. That lets one be answered that is not read whole.
pub fn uid_first(review: &Value) -> String {
    let rest = review.with(json!({"request": {"uid": null}})).to_string();
    rest.replacen(r#""request":{"#, &format!(r#""request":{{"uid":{},"#, review["request"]["uid"]), 1)
}

/// A certificate and its key, valid between these days from now.
pub fn certificate(from: i64, until: i64) -> (String, String) {
    let (mut parameters, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
    [parameters.not_before, parameters.not_after] =
        [from, until].map(|days| time::OffsetDateTime::now_utc() + time::Duration::days(days));
    (parameters.self_signed(&key).unwrap().pem(), key.serialize_pem())
}
