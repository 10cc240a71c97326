//! Keeps each namespace's findings in the standard report objects.
//!
//! Every replica writes, but only when its own findings change or a report is missing. So two that disagree, as in an
//! upgrade, do not keep undoing each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::cluster::api::{self, Api, METADATA_LIST, Url, optional};
use crate::cluster::digest::short_digest;
use crate::cluster::{discovery, list};
use crate::model::answers::monitoring::policy_report;
use crate::serve::states::States;

/// Changes are gathered for this long.
const PAUSE: Duration = Duration::from_secs(1);
/// How often to look for a definition, for reports that someone deleted, and to try again after a failure.
const RESYNC: Duration = Duration::from_secs(20);
const OURS: (&str, &str) = ("app.kubernetes.io/managed-by", "secretwire");
/// Of the report's findings, which hold no Secret's value. It spares us from reading the reports.
const DIGEST: &str = "secretwire.dev/findings-digest";

#[derive(Debug, PartialEq)]
struct Definition {
    api_version: &'static str,
    kind: &'static str,
    plural: &'static str,
}

/// The preferred one first.
static DEFINITIONS: [Definition; 2] = [
    Definition { api_version: "openreports.io/v1alpha1", kind: "Report", plural: "reports" },
    Definition { api_version: "wgpolicyk8s.io/v1alpha2", kind: "PolicyReport", plural: "policyreports" },
];

impl Definition {
    fn url(&self, namespace: &str) -> Url {
        Url::collection(self.api_version, self.plural, namespace)
    }
}

#[derive(Deserialize)]
struct Listed {
    metadata: Stored,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    namespace: Arc<str>,
    name: String,
    resource_version: String,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

pub struct Reporter {
    api: Api,
    states: Arc<States>,
    /// `None` until the cluster has been asked, and `Some(None)` while it has no definition.
    in_use: Option<Option<&'static Definition>>,
    to_write: BTreeSet<Arc<str>>,
    failed: BTreeSet<Arc<str>>,
}

impl Reporter {
    pub fn new(api: Api, states: Arc<States>) -> Self {
        Self { api, states, in_use: None, to_write: BTreeSet::new(), failed: BTreeSet::new() }
    }

    pub async fn run(mut self) {
        self.states.complete.cancelled().await;
        let mut next_resync = Instant::now();
        loop {
            if Instant::now() >= next_resync {
                if let Err(error) = self.resync().await {
                    tracing::warn!(%error, "cannot list or remove reports; trying again");
                }
                next_resync = Instant::now() + RESYNC;
            }
            self.to_write.append(&mut self.states.take_changed());
            let namespaces = std::mem::take(&mut self.to_write);
            if let Some(Some(definition)) = self.in_use {
                self.write_all(definition, namespaces).await;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn resync(&mut self) -> api::Result<()> {
        self.to_write.append(&mut self.failed);
        let mut served = Vec::new();
        for definition in &DEFINITIONS {
            if discovery::serves(&self.api, definition.api_version, definition.plural).await? {
                served.push(definition);
            }
        }
        let Some((&chosen, others)) = served.split_first() else {
            if self.in_use.replace(None) != Some(None) {
                tracing::warn!(
                    "the cluster has neither openreports.io nor wgpolicyk8s.io; no reports until it has one"
                );
            }
            return Ok(());
        };
        let with_report: BTreeSet<_> =
            self.list(chosen, "").await?.into_iter().map(|stored| stored.namespace).collect();
        let with_findings: BTreeSet<_> = self.states.read().keys().cloned().collect();
        if self.in_use == Some(Some(chosen)) {
            self.to_write.extend(with_findings.difference(&with_report).cloned());
            return Ok(());
        }
        for other in others {
            for stored in self.list(other, "").await? {
                self.delete(other, &stored).await?;
            }
        }
        tracing::info!(api_version = chosen.api_version, "keeping reports");
        self.in_use = Some(Some(chosen));
        self.to_write.extend(with_findings.union(&with_report).cloned());
        Ok(())
    }

    async fn write_all(&mut self, definition: &Definition, namespaces: BTreeSet<Arc<str>>) {
        for namespace in namespaces {
            let Err(error) = self.write(definition, &namespace).await else { continue };
            // A conflict is usually another replica's write of the same thing.
            if !error.is(409) && self.failed.is_empty() {
                tracing::warn!(%namespace, %error, "cannot write a report; trying again");
            }
            self.failed.insert(namespace);
        }
    }

    async fn write(&self, definition: &Definition, namespace: &str) -> api::Result<()> {
        let mut surplus = self.list(definition, namespace).await?;
        let bodies = policy_report::bodies(self.states.read().get(namespace).into_iter().flatten());
        for (place, mut report) in bodies.into_iter().enumerate() {
            let (name, digest) = (policy_report::name(place), short_digest(&report.to_string()));
            let stored = surplus.extract_if(.., |stored| stored.name == name).next();
            if stored.as_ref().is_some_and(|stored| stored.annotations.get(DIGEST) == Some(&digest)) {
                continue;
            }
            let metadata = json!({"name": name, "labels": {OURS.0: OURS.1}, "annotations": {DIGEST: digest}});
            let head = json!({"apiVersion": definition.api_version, "kind": definition.kind, "metadata": metadata});
            json_patch::merge(&mut report, &head);
            match stored {
                None => self.api.create(&definition.url(namespace), &report).await?,
                Some(stored) => {
                    report["metadata"]["resourceVersion"] = stored.resource_version.into();
                    self.api.call(Method::PUT, &definition.url(namespace).join(&name), Some(&report)).await?
                }
            };
        }
        for stored in surplus {
            self.delete(definition, &stored).await?;
        }
        Ok(())
    }

    /// An empty namespace means all of them.
    async fn list(&self, definition: &Definition, namespace: &str) -> api::Result<Vec<Stored>> {
        let url = definition.url(namespace).with("labelSelector", &format!("{}={}", OURS.0, OURS.1));
        let mut found = BTreeMap::new();
        let take = |json: &[u8]| {
            if let Ok(Listed { metadata }) = serde_json::from_slice(json) {
                found.insert((metadata.namespace.clone(), metadata.name.clone()), metadata);
            }
        };
        list::items(&self.api, &url, METADATA_LIST, take).await?;
        Ok(found.into_values().collect())
    }

    async fn delete(&self, definition: &Definition, stored: &Stored) -> api::Result<()> {
        let url = definition.url(&stored.namespace).join(&stored.name);
        optional(self.api.call::<Value>(Method::DELETE, &url, None).await).map(drop)
    }
}
