//! Getting new data into a Secret: by writing it, or by making ESO fetch it. Values are compared here and never shown.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::values::ValueFlags;
use crate::cluster::api::{Api, Url};
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::id::Id;
use crate::model::resource::object::DecodeOptions;
use crate::model::resource::secret::{Secret, SecretWithWriters};
use crate::model::restart::renewal::{self, Circumstances, Renewal};
use crate::model::staleness::stamp;
use crate::model::text::count;
use crate::report::restart as words;

/// A provider's own rotation may take minutes, so one sync is not enough.
const FORCE_EVERY: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(500);

pub struct SecretRenewal {
    pub secret: Id,
    pub way: Renewal,
    url: Url,
    /// The whole Secret, as it was when the plan was made.
    before: Value,
    /// In base64, by key. There are none for a forced sync.
    values: BTreeMap<String, String>,
}

impl SecretRenewal {
    pub async fn plan(api: &Api, secret: &SecretWithWriters, flags: &ValueFlags) -> Result<Self> {
        let name = &secret.name;
        let id = &secret.stored.as_ref().with_context(|| format!("Secret {name} does not exist yet"))?.id;
        let (url, before) = api.find(id).await?.with_context(|| format!("Secret {name} is gone"))?;
        let circumstances = Circumstances { is_immutable: before["immutable"] == true, has_values: flags.are_given() };
        let way = renewal::choose(secret, circumstances).map_err(|refusal| anyhow!(words::refusal(name, &refusal)))?;
        let values = flags.read()?;
        if way == Renewal::Write {
            let differs = values.iter().any(|(key, value)| before["data"][key] != *value);
            ensure!(differs, "no new data: Secret {name} already has these values");
        }
        Ok(Self { secret: id.clone(), way, url, before, values })
    }

    pub fn describe(&self) -> String {
        match &self.way {
            Renewal::Write => {
                let describe_key = |key: &String| {
                    if self.before["data"][key].is_null() { format!("{key} (a new key)") } else { key.clone() }
                };
                format!("new values for {}", self.values.keys().map(describe_key).collect::<Vec<_>>().join(", "))
            }
            Renewal::ForceSync(writers) => {
                let names: Vec<_> = writers.iter().map(|id| &*id.name).collect();
                format!("a forced sync of ExternalSecret {}", names.join(", "))
            }
        }
    }

    /// Gives the time of the change, by the API server's clock where it tells.
    pub async fn carry_out(&self, api: &Api, manager: &str, timeout: Duration) -> Result<Timestamp> {
        let after = match &self.way {
            Renewal::Write => self.write(api, manager).await?,
            Renewal::ForceSync(writers) => self.sync_until_changed(api, writers, manager, timeout).await?,
        };
        Ok(match last_change(&after) {
            Some(time) if Some(time) > last_change(&self.before) => time,
            _ => Timestamp::now(),
        })
    }

    async fn write(&self, api: &Api, manager: &str) -> Result<Value> {
        let version = &self.before["metadata"]["resourceVersion"];
        let patch = json!({"metadata": {"resourceVersion": version}, "data": self.values});
        api.patch(&self.url.clone().with("fieldManager", manager), &patch).await.context("cannot write the Secret")
    }

    async fn sync_until_changed(&self, api: &Api, writers: &[Id], manager: &str, timeout: Duration) -> Result<Value> {
        let started = Instant::now();
        let mut syncs = 0;
        let mut failure = None;
        loop {
            if started.elapsed() >= FORCE_EVERY * syncs {
                for id in writers {
                    failure = force_sync(api, id, manager).await?.failure;
                }
                syncs += 1;
            }
            sleep(POLL).await;
            let current: Value = api.get(&self.url).await?;
            if current["data"] != self.before["data"] {
                return Ok(current);
            }
            if started.elapsed() > timeout {
                let cause = match failure {
                    Some(reason) => format!("the ExternalSecret is not Ready ({reason})"),
                    None => "the provider has the same value, or ESO is not running".to_owned(),
                };
                bail!("no new data after {timeout:?} and {}: {cause}", count(syncs as usize, "forced sync"));
            }
        }
    }
}

/// Gives the ExternalSecret as it was just before.
async fn force_sync(api: &Api, id: &Id, manager: &str) -> Result<ExternalSecret> {
    let (url, json) = api.find(id).await?.with_context(|| format!("{id} is gone"))?;
    let writer = ExternalSecret::decode(&json, &DecodeOptions::default())?;
    let patch = json!({"metadata": {"annotations": {"force-sync": Timestamp::now()}}});
    api.patch(&url.with("fieldManager", manager), &patch).await.with_context(|| format!("cannot force {id}"))?;
    Ok(writer)
}

fn last_change(secret: &Value) -> Option<Timestamp> {
    let secret = Secret::decode(secret, &DecodeOptions::default()).ok()?;
    Some(stamp::last_change(&secret)?.time())
}
