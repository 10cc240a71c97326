//! A real rotation of a throwaway Secret, under a Deployment that has no pods to disturb.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::probe::{idle_workload, managed_secret};
use crate::cluster::api::{Api, Url, optional};
use crate::cluster::snapshot::Snapshot;
use crate::command::session::Session;
use crate::model::resource::annotations::{Annotation, AnnotationKeys};
use crate::model::resource::kind::Kind;
use crate::model::resource::revision::{self, RolloutCause};
use crate::report::verify::CanaryResult;
use crate::serve::listeners::shutdown;

/// How long anything else is given to react, before the rotation and after Reloader's patch.
const QUIET: Duration = Duration::from_secs(2);

struct Canary<'a> {
    api: &'a Api,
    name: String,
    secrets: Url,
    deployments: Url,
    keys: &'a AnnotationKeys,
    /// Then it gets no annotations, and since it has no pods, no restart either.
    is_delivered: bool,
    not_injected: NotInjected<'a>,
}

/// Is told the key of each annotation that injection does not add.
type NotInjected<'a> = &'a mut dyn FnMut(&str);

pub async fn run(
    session: &Session,
    snapshot: &Snapshot,
    timeout: Duration,
    is_delivered: bool,
    not_injected: NotInjected<'_>,
) -> Result<CanaryResult> {
    let (api, namespace) = (&session.api, session.namespace.api_name());
    let mut canary = Canary {
        api,
        name: format!("secretwire-canary-{:08x}", fastrand::u32(..)),
        secrets: Url::collection("v1", "secrets", namespace),
        deployments: Url::collection("apps/v1", "deployments", namespace),
        keys: snapshot.index.reloader.keys_in(namespace),
        is_delivered,
        not_injected,
    };
    let interrupted = shutdown::requested()?;
    let reaction = tokio::select! {
        reaction = canary.rotate(timeout) => reaction,
        () = interrupted => Err(anyhow!("interrupted")),
    };
    let removed = canary.remove().await;
    let reaction = reaction?;
    removed?;

    Ok(match reaction {
        None if is_delivered => CanaryResult::SeenForDelivery,
        Some(_) if is_delivered => CanaryResult::SomethingElseReacted,
        Some(RolloutCause::Reloader) => CanaryResult::OnlyReloaderReacted,
        Some(_) => CanaryResult::SomethingElseReacted,
        None => CanaryResult::NothingReacted { timeout, likely_cause: why_no_reaction(snapshot, namespace) },
    })
}

fn why_no_reaction(snapshot: &Snapshot, namespace: &str) -> String {
    let labels = snapshot.index.namespace(namespace).labels.as_deref();
    let running = snapshot.index.reloader.covering(namespace, labels).find(|installation| installation.has_ready_pod);
    match running.map(|installation| &installation.resource_selector) {
        None if snapshot.searched_everywhere => "no running Reloader covers this namespace".to_owned(),
        Some(Some(selector)) if !selector.is_empty() => {
            format!("Reloader takes only Secrets labelled {selector}")
        }
        _ => "see Reloader's log and its RBAC".to_owned(),
    }
}

impl Canary<'_> {
    /// What changed the pod template, if anything did.
    async fn rotate(&mut self, timeout: Duration) -> Result<Option<RolloutCause>> {
        let mut secret = managed_secret();
        // Reloader is often told to select by this label of ESO's.
        secret["metadata"]["labels"]["reconcile.external-secrets.io/managed"] = "true".into();
        secret["stringData"] = json!({"canary": "before"});
        self.create(self.secrets.clone(), secret, Annotation::Match)
            .await
            .context("cannot create the canary Secret")?;
        let deployment =
            idle_workload(Kind::Deployment, &self.name, json!({"envFrom": [{"secretRef": {"name": self.name}}]}));
        let created = self
            .create(self.deployments.clone(), deployment, Annotation::Search)
            .await
            .context("cannot create the canary Deployment")?;
        let original = &created["spec"]["template"];

        sleep(QUIET).await;
        if self.template().await? != *original {
            return Ok(Some(RolloutCause::Other));
        }
        let rotated =
            self.api.patch(&self.secrets.clone().join(&self.name), &json!({"stringData": {"canary": "after"}})).await?;
        let stamp = rotated["metadata"]["annotations"][Annotation::Stamp.usual_key()].as_str();
        ensure!(
            !self.is_delivered || stamp.is_some_and(|stamp| stamp.contains("\"canary\"")),
            "the webhook did not stamp the canary's rotation, so delivery would miss it"
        );
        let timeout = if self.is_delivered { QUIET } else { timeout };
        let started = Instant::now();
        while self.template().await? == *original {
            if started.elapsed() > timeout {
                return Ok(None);
            }
            sleep(Duration::from_millis(200)).await;
        }
        sleep(QUIET).await;
        let mut changed = self.template().await?;
        let traces = revision::take_restart_traces(&mut changed.clone());
        let is_alone = traces.secretwire.is_empty() && traces.kubectl.is_empty();
        Ok(Some(if is_alone { revision::cause(original.clone(), changed.take()) } else { RolloutCause::Other }))
    }

    /// Leaves the annotation to injection where that is at work, so that the whole chain is proved.
    async fn create(&mut self, collection: Url, mut object: Value, annotation: Annotation) -> Result<Value> {
        let key = self.keys.of(annotation);
        object["metadata"]["name"] = self.name.as_str().into();
        let tried = self.api.create(&collection.clone().dry_run(true), &object).await;
        if !self.is_delivered && !tried.is_ok_and(|admitted| admitted["metadata"]["annotations"][key] == "true") {
            (self.not_injected)(key);
            object["metadata"]["annotations"][key] = "true".into();
        }
        Ok(self.api.create(&collection, &object).await?)
    }

    async fn template(&self) -> Result<Value> {
        Ok(self.api.get::<Value>(&self.deployments.clone().join(&self.name)).await?["spec"]["template"].clone())
    }

    async fn remove(&self) -> Result<()> {
        let mut outcome = Ok(());
        for collection in [&self.deployments, &self.secrets] {
            let deleted = self.api.call::<Value>(Method::DELETE, &collection.clone().join(&self.name), None).await;
            outcome = outcome.and(optional(deleted).map(drop));
        }
        outcome.with_context(|| format!("cannot clean up; delete the Deployment and the Secret {} yourself", self.name))
    }
}
