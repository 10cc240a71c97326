//! Self-managed certificates: carries out the steps of the CA's rotation, and keeps this replica's certificate
//! under the current CA. Only CAs are stored. Each replica has its own serving key, in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::issue::CertificateAndKey;
use super::rotation::{Authorities, CaRotation, Step};
use super::serving::Serving;
use crate::cluster::api::{self, Api, Url};
use crate::cluster::installation::{self, NAME};
use crate::cluster::single::Single;
use crate::serve::metrics::Metrics;

const SECRET: &str = "secretwire-ca";
const RETRY: Duration = Duration::from_secs(2);

pub struct Authority {
    api: Api,
    namespace: String,
    serving: Arc<Serving>,
    metrics: Arc<Metrics>,
    rotation: CaRotation,
    hosts: Vec<String>,
}

impl Authority {
    pub fn new(
        api: Api,
        namespace: String,
        serving: Arc<Serving>,
        metrics: Arc<Metrics>,
        validity: Duration,
    ) -> Result<Self> {
        Ok(Self {
            api,
            namespace,
            serving,
            metrics,
            rotation: CaRotation::new(validity.try_into()?),
            hosts: Vec::new(),
        })
    }

    pub async fn run(mut self) {
        loop {
            let pause = match self.advance().await {
                Ok(()) => Duration::from_millis(100),
                // Another replica got there first.
                Err(error) if error.downcast_ref().is_some_and(|error: &api::Error| error.is(409)) => {
                    Duration::from_millis(100)
                }
                Err(error) => {
                    tracing::warn!(error = format!("{error:#}"), "cannot look after the certificate; trying again");
                    self.metrics.certificate_errors.inc();
                    RETRY
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn advance(&mut self) -> Result<()> {
        let mut configurations = Vec::new();
        for collection in installation::webhook_configurations() {
            configurations.push(Single::read(&self.api, collection, NAME).await?);
        }
        let secret = Single::read(&self.api, Url::collection("v1", "secrets", &self.namespace), SECRET).await?;
        let stored =
            Authorities::decode(&data_of(secret.object.as_ref())).with_context(|| format!("Secret {SECRET}"))?;
        let webhooks =
            || configurations.iter().filter_map(|found| found.object.as_ref()).flat_map(installation::webhooks);
        let now = Timestamp::now();

        let bundles: Vec<_> = webhooks().map(|webhook| decoded(&webhook["clientConfig"]["caBundle"])).collect();
        let step = self.rotation.step(stored.as_ref(), &bundles, now)?;
        if let Some(ca) = stored.as_ref().and_then(|stored| stored.current.as_ref()) {
            let mut hosts: BTreeSet<_> = webhooks().filter_map(host_of).collect();
            hosts.insert(format!("{NAME}.{}.svc", self.namespace));
            // An expired CA cannot be served under, and the step below is what replaces it.
            if let Err(error) = self.serve_under(ca, hosts.into_iter().collect(), now) {
                tracing::warn!(error = format!("{error:#}"), "cannot issue a certificate under the current CA");
            }
        }
        match step {
            Step::Store(authorities) => {
                if stored.is_none() && (secret.object.is_some() || self.serving.is_loaded()) {
                    tracing::warn!(secret = SECRET, "the CA's Secret is missing or damaged; making a new CA");
                }
                self.store(&secret, &authorities).await.with_context(|| format!("cannot write Secret {SECRET}"))
            }
            Step::Publish(bundle) => self.publish(&configurations, &bundle).await.context("cannot write caBundle"),
            Step::Wait(until) => {
                let changes = configurations.iter().chain([&secret]).map(|found| Box::pin(found.changed(&self.api)));
                let patience = until.duration_since(now).try_into().unwrap_or_default();
                let changed = tokio::time::timeout(patience, futures::future::select_all(changes)).await;
                Ok(changed.map_or(Ok(()), |(outcome, ..)| outcome)?)
            }
        }
    }

    fn serve_under(&mut self, ca: &CertificateAndKey, hosts: Vec<String>, now: Timestamp) -> Result<()> {
        if self.rotation.serving.as_ref() != Some(&ca.certificate) || self.hosts != hosts {
            self.serving.load(&ca.issue(&hosts, now)?)?;
            (self.rotation.serving, self.hosts) = (Some(ca.certificate.clone()), hosts);
        }
        Ok(())
    }

    async fn store(&self, secret: &Single, authorities: &Authorities) -> api::Result<()> {
        let data: Value = authorities.encode().into_iter().map(|(key, value)| (key, BASE64.encode(value))).collect();
        let fresh = json!({"metadata": {"name": SECRET, "labels": {"app.kubernetes.io/name": NAME}}});
        let mut object = secret.object.clone().unwrap_or(fresh);
        object["data"] = data;
        match secret.object {
            Some(_) => self.api.call::<Value>(Method::PUT, &secret.url(), Some(&object)).await?,
            None => self.api.create(&secret.collection, &object).await?,
        };
        Ok(())
    }

    /// Changes `caBundle` and nothing else, so that the edits of others, such as AKS, stand.
    async fn publish(&self, configurations: &[Single], bundle: &str) -> api::Result<()> {
        for found in configurations {
            let Some(mut object) = found.object.clone() else { continue };
            for webhook in object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
                webhook["clientConfig"]["caBundle"] = BASE64.encode(bundle).into();
            }
            if found.object.as_ref() != Some(&object) {
                self.api.call::<Value>(Method::PUT, &found.url().with("fieldManager", NAME), Some(&object)).await?;
                tracing::info!("published a caBundle");
            }
        }
        Ok(())
    }
}

fn decoded(value: &Value) -> String {
    let bytes = value.as_str().and_then(|text| BASE64.decode(text).ok());
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default()
}

fn data_of(secret: Option<&Value>) -> BTreeMap<String, String> {
    let data = secret.and_then(|secret| secret["data"].as_object()).into_iter().flatten();
    data.map(|(key, value)| (key.clone(), decoded(value))).collect()
}

/// The name that the API server expects in the certificate.
fn host_of(webhook: &Value) -> Option<String> {
    let config = &webhook["clientConfig"];
    match config["url"].as_str() {
        Some(url) => Some(url.parse::<http::Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned()),
        None => {
            Some(format!("{}.{}.svc", config["service"]["name"].as_str()?, config["service"]["namespace"].as_str()?))
        }
    }
}
