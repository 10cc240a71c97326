//! Dry runs that each webhook answers with a warning, whatever its modes.

use std::time::Instant;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::cluster::api::{Api, Url};
use crate::model::admission::{PROBE_OFF, Stage};
use crate::model::resource::annotations::Annotation;
use crate::model::resource::kind::Kind;
use crate::report::verify::{Miss, Probe, ProbeResult};

pub struct Answers {
    pub probes: Vec<(Stage, Probe)>,
    /// What the installation says that it does not do, for want of access to Secrets.
    pub off: Vec<String>,
}

pub async fn all(api: &Api, namespace: &str, workload: Kind) -> Result<Answers> {
    let both: &[Stage] = &[Stage::Mutate, Stage::Validate];
    let (mut probes, mut off) = (Vec::new(), Vec::new());
    for (kind, stages) in [(workload, both), (Kind::Secret, both), (Kind::ExternalSecret, &[Stage::Validate])] {
        // The first version that the cluster serves is the one to try.
        for (url, version) in Url::of_kind(kind, namespace).zip(kind.info().versions) {
            let started = Instant::now();
            let (warnings, answer) = api.create_with_warnings(&url.dry_run(true), &object(kind, version)).await?;
            let error = match answer {
                Err(error) if error.is(404) && kind.is_custom() => continue,
                Err(error) if error.is(404) || error.is(401) => bail!(error),
                answer => answer.err().map(|error| error.to_string()),
            };
            if off.is_empty() {
                off.extend(warnings.iter().filter_map(|warning| warning.strip_prefix(PROBE_OFF)).map(str::to_owned));
            }
            for &stage in stages {
                let modes = warnings.iter().find_map(|warning| warning.strip_prefix(&stage.probe_answer()));
                let result = match (modes, &error) {
                    (Some(modes), _) => ProbeResult::Called(modes.to_owned()),
                    (None, Some(error)) if !error.contains("secretwire.dev") => ProbeResult::Unchecked(error.clone()),
                    (None, error) => ProbeResult::Missed(Miss { took: started.elapsed(), error: error.clone() }),
                };
                probes.push((stage, Probe { webhook: stage.into(), kind, result }));
            }
            break;
        }
    }
    Ok(Answers { probes, off })
}

/// A workload that runs no pod, and passes the restricted Pod Security level.
pub fn idle_workload(kind: Kind, name: &str, container: Value) -> Value {
    let labels = json!({"app.kubernetes.io/name": name});
    let mut main = json!({"name": "main", "image": "secretwire:never-pulled", "securityContext": {
        "runAsNonRoot": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    }});
    json_patch::merge(&mut main, &container);
    let mut spec = json!({
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [main]}},
    });
    if kind.has_replicas() {
        spec["replicas"] = 0.into();
    }
    json!({"spec": spec})
}

/// Has every producer's marker but an owner, which would have the garbage collector delete a real one.
pub fn managed_secret() -> Value {
    json!({"metadata": {
        "annotations": {"reconcile.external-secrets.io/data-hash": "none", "cert-manager.io/certificate-name": "none"},
        "labels": {"app.kubernetes.io/managed-by": "hashicorp-vso"},
    }})
}

fn object(kind: Kind, version: &str) -> Value {
    let mut object = match kind {
        Kind::Secret => {
            let owner =
                json!({"apiVersion": "bitnami.com/v1alpha1", "kind": "SealedSecret", "name": "none", "uid": "0"});
            let mut secret = managed_secret();
            secret["metadata"]["ownerReferences"] = json!([owner]);
            secret
        }
        Kind::ExternalSecret => {
            json!({"spec": {"secretStoreRef": {"name": "none"}, "data": [{"secretKey": "k", "remoteRef": {"key": "k"}}]}})
        }
        _ => idle_workload(kind, "secretwire-verify", json!({})),
    };
    let metadata =
        json!({"generateName": "secretwire-verify-", "annotations": {Annotation::Probe.usual_key(): "true"}});
    json_patch::merge(
        &mut object,
        &json!({"apiVersion": kind.info().api_version(version), "kind": kind, "metadata": metadata}),
    );
    object
}
