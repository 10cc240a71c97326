//! Getting new data into Secrets: by writing it, or by making ESO fetch it. Values are compared here and never shown.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::values::ValueFlags;
use crate::cluster::api::{Api, Url};
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::id::Id;
use crate::model::resource::object::DecodeOptions;
use crate::model::resource::secret::{Secret, SecretWithWriters};
use crate::model::restart::renewal::{self, Circumstances, GivenKey, Renewal, Renewed};
use crate::model::restart::sync_windows::SyncWindows;
use crate::model::staleness::stamp::{self, Change};
use crate::model::text::count;
use crate::report::rotate::{self, PlannedSecret};

/// A provider's own rotation may take minutes, so one sync is not enough.
const FORCE_EVERY: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(500);

pub struct SecretRenewal {
    pub plan: PlannedSecret,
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
        let renewal = renewal::choose(secret, circumstances).map_err(|why| anyhow!(rotate::refusal(name, &why)))?;

        let values = flags.read()?;
        let existing = || before["data"].as_object().into_iter().flat_map(|data| data.keys());
        let given = |(key, value): (&String, &String)| match before["data"].get(key) {
            Some(old) => GivenKey::existing(key, old == value),
            None => GivenKey::added(key, existing()),
        };
        let keys: Vec<_> = values.iter().map(given).collect();
        let changes_data = keys.is_empty() || keys.iter().any(|key| key.is_new() || key.replaces_a_value());
        ensure!(changes_data, "no new data: Secret {name} already has these values");

        let mut windows = Vec::new();
        for writer in renewal.writers() {
            let (_, json) = find(api, writer).await?;
            let of_writer = SyncWindows::deserialize(&json["spec"]["syncWindows"]).unwrap_or_default();
            windows.push((writer.clone(), of_writer.syncing(Timestamp::now())));
        }
        Ok(Self { plan: PlannedSecret { id: id.clone(), renewal, keys, windows }, url, before, values })
    }

    /// The time of the change is on the API server's clock, where the Secret tells it.
    fn changed(&self, after: &Value) -> Renewed {
        let time = |secret| last_change(secret).map(Change::time);
        match time(after) {
            Some(changed_at) if Some(changed_at) > time(&self.before) => Renewed::Changed(changed_at),
            _ => Renewed::Changed(Timestamp::now()),
        }
    }
}

pub struct Renewer<'a> {
    pub api: &'a Api,
    pub field_manager: &'a str,
    pub timeout: Duration,
    /// The `secretwire wait` command for the same Secrets.
    pub wait_command: &'a str,
}

impl Renewer<'_> {
    /// Gives what became of each Secret. It is an error if none got new data.
    pub async fn carry_out(&self, renewals: &[SecretRenewal]) -> Result<Vec<(Id, Renewed)>> {
        match renewals {
            [only] if only.plan.renewal == Renewal::Write => Ok(vec![(only.plan.id.clone(), self.write(only).await?)]),
            _ => self.sync_all(renewals).await,
        }
    }

    async fn write(&self, renewal: &SecretRenewal) -> Result<Renewed> {
        let version = &renewal.before["metadata"]["resourceVersion"];
        let patch = json!({"metadata": {"resourceVersion": version}, "data": renewal.values});
        let url = renewal.url.clone().with("fieldManager", self.field_manager);
        Ok(renewal.changed(&self.api.patch(&url, &patch).await.context("cannot write the Secret")?))
    }

    async fn sync_all(&self, renewals: &[SecretRenewal]) -> Result<Vec<(Id, Renewed)>> {
        let mut results = vec![Renewed::NotSynced; renewals.len()];
        let started = Instant::now();
        let mut syncs = 0;
        while results.contains(&Renewed::NotSynced) && (syncs == 0 || started.elapsed() <= self.timeout) {
            // One that has changed is not forced again, which would make a generator rotate it twice.
            let pending: Vec<_> = (0..renewals.len()).filter(|&n| results[n] == Renewed::NotSynced).collect();
            if started.elapsed() >= FORCE_EVERY * syncs {
                for writer in pending.iter().flat_map(|&n| renewals[n].plan.renewal.writers()) {
                    self.force_sync(writer).await?;
                }
                syncs += 1;
            }
            sleep(POLL).await;
            for n in pending {
                results[n] = self.check(&renewals[n], renewal::latest_change(&results)).await?;
            }
        }
        if renewal::latest_change(&results).is_none() {
            let (timeout, syncs) = (self.timeout, count(syncs as usize, "forced sync"));
            bail!("no new data after {timeout:?} and {syncs}: {}", self.why_no_data(renewals).await?);
        }
        Ok(renewals.iter().map(|renewal| renewal.plan.id.clone()).zip(results).collect())
    }

    async fn force_sync(&self, writer: &Id) -> Result<()> {
        let url = find(self.api, writer).await?.0.with("fieldManager", self.field_manager);
        let patch = json!({"metadata": {"annotations": {"force-sync": Timestamp::now()}}});
        self.api.patch(&url, &patch).await.with_context(|| format!("cannot force {writer}"))?;
        Ok(())
    }

    /// `provider_changed_by` is when another of the Secrets got the new value, if one has.
    async fn check(&self, renewal: &SecretRenewal, provider_changed_by: Option<Timestamp>) -> Result<Renewed> {
        // The ExternalSecrets are read first, because ESO writes the Secret before it reports the sync.
        let mut has_synced = false;
        if let Some(time) = provider_changed_by {
            has_synced = self.writers(renewal).await?.iter().all(|writer| renewal::has_synced_since(writer, time));
        }
        let current: Value = self.api.get(&renewal.url).await?;
        Ok(if current["data"] != renewal.before["data"] {
            renewal.changed(&current)
        } else if has_synced {
            Renewed::AlreadyCurrent(last_change(&current).unwrap_or(Change::NoLaterThan(Timestamp::now())))
        } else {
            Renewed::NotSynced
        })
    }

    async fn writers(&self, renewal: &SecretRenewal) -> Result<Vec<ExternalSecret>> {
        let mut writers = Vec::new();
        for id in renewal.plan.renewal.writers() {
            writers.push(ExternalSecret::decode(&find(self.api, id).await?.1, &DecodeOptions::default())?);
        }
        Ok(writers)
    }

    async fn why_no_data(&self, renewals: &[SecretRenewal]) -> Result<String> {
        for renewal in renewals {
            for writer in self.writers(renewal).await? {
                if let Some(reason) = writer.failure {
                    return Ok(format!("{} is not Ready ({reason})", writer.id));
                }
            }
        }
        Ok(format!(
            "the provider has the same value, or ESO is not running. If ESO had already synced the new value, run: {}",
            self.wait_command
        ))
    }
}

async fn find(api: &Api, id: &Id) -> Result<(Url, Value)> {
    api.find(id).await?.with_context(|| format!("{id} is gone"))
}

fn last_change(secret: &Value) -> Option<Change> {
    stamp::last_change(&Secret::decode(secret, &DecodeOptions::default()).ok()?, Timestamp::now())
}
