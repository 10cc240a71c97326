//! Getting new data into Secrets: by writing it, or by making ESO fetch it. Values are compared here and never shown.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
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
use crate::model::restart::renewal::{self, Circumstances, GivenKey, Refusal, Renewal, Renewed, SeenChange};
use crate::model::restart::sync_windows::SyncWindows;
use crate::model::staleness::stamp;
use crate::model::text::count;
use crate::report::rotate::PlannedSecret;
use crate::report::terminal::complain;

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
    /// The inner error says why this Secret cannot be rotated.
    pub async fn plan(api: &Api, secret: &SecretWithWriters, flags: &ValueFlags) -> Result<Result<Self, Refusal>> {
        let name = &secret.name;
        let Some(id) = secret.stored.as_ref().map(|stored| &stored.id) else { return Ok(Err(Refusal::Missing)) };
        let (url, before) = api.find(id).await?.with_context(|| format!("Secret {name} is gone"))?;
        let circumstances = Circumstances { is_immutable: before["immutable"] == true, has_values: flags.are_given() };
        let mut renewal = match renewal::choose(secret, circumstances) {
            Ok(renewal) => renewal,
            Err(refusal) => return Ok(Err(refusal)),
        };

        let values = flags.read()?;
        let given = |(key, value): (&String, &String)| match before["data"].get(key) {
            Some(old) => GivenKey::existing(key, old == value),
            None => GivenKey::added(key, keys_of(&before["data"])),
        };
        let keys: Vec<_> = values.iter().map(given).collect();
        if let Renewal::Write(changing) = &mut renewal {
            let differ = keys.iter().filter(|key| key.is_new() || key.replaces_a_value());
            changing.extend(differ.map(|key| key.name.as_str().into()));
            ensure!(!changing.is_empty(), "no new data: Secret {name} already has these values");
        }

        let mut windows = Vec::new();
        for writer in renewal.writers() {
            let (_, json) = find(api, writer).await?;
            let of_writer = SyncWindows::deserialize(&json["spec"]["syncWindows"]).unwrap_or_default();
            windows.push((writer.clone(), of_writer.syncing(Timestamp::now())));
        }
        Ok(Ok(Self { plan: PlannedSecret { id: id.clone(), renewal, keys, windows }, url, before, values }))
    }

    /// The time of the change is on the API server's clock, where the Secret tells it.
    fn changed(&self, after: &Value) -> Renewed {
        let at = match last_change(after) {
            Some(time) if Some(time) > last_change(&self.before) => time,
            _ => Timestamp::now(),
        };
        let (before, after) = (&self.before["data"], &after["data"]);
        let every_key: BTreeSet<_> = [before, after].into_iter().flat_map(keys_of).collect();
        let keys = every_key.into_iter().filter(|&key| before.get(key) != after.get(key));
        Renewed::Changed(SeenChange { at, keys: keys.map(|key| key.as_str().into()).collect() })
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
            [only] if matches!(only.plan.renewal, Renewal::Write(_)) => {
                Ok(vec![(only.plan.id.clone(), self.write(only).await?)])
            }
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
        let (mut syncs, mut last_round) = (0, Duration::ZERO);
        while results.contains(&Renewed::NotSynced) && (syncs == 0 || started.elapsed() <= self.timeout) {
            // One that has changed is not forced again, which would make a generator rotate it twice.
            if started.elapsed() >= FORCE_EVERY * syncs {
                for n in pending(&results) {
                    if let Err(error) = self.force_sync(&renewals[n]).await {
                        results[n] = Renewed::Failed(format!("{error:#}"));
                    }
                }
                syncs += 1;
            }
            // Many Secrets are read less often.
            sleep(POLL.max(last_round)).await;
            let round = Instant::now();
            for n in pending(&results) {
                let checked = self.check(&renewals[n], renewal::latest_change(&results)).await;
                results[n] = checked.unwrap_or_else(|error| Renewed::Failed(format!("{error:#}")));
            }
            last_round = round.elapsed();
        }
        let Some(latest_change) = renewal::latest_change(&results) else {
            for result in &results {
                if let Renewed::Failed(cause) = result {
                    bail!("{cause}");
                }
            }
            let (timeout, syncs) = (self.timeout, count(syncs as usize, "forced sync"));
            bail!("no new data after {timeout:?} and {syncs}: {}", self.why_no_data(renewals).await?);
        };
        for (renewal, result) in renewals.iter().zip(&results) {
            if renewals.len() > 1
                && matches!(result, Renewed::Changed(_) | Renewed::AlreadyCurrent)
                && let Err(error) = self.sync_a_last_time(renewal, latest_change).await
            {
                complain(&format!("{error:#}; secretwire wait may hold until its next refresh"));
            }
        }
        Ok(renewals.iter().map(|renewal| renewal.plan.id.clone()).zip(results).collect())
    }

    async fn force_sync(&self, renewal: &SecretRenewal) -> Result<()> {
        for writer in renewal.plan.renewal.writers() {
            self.force(writer).await?;
        }
        Ok(())
    }

    async fn sync_a_last_time(&self, renewal: &SecretRenewal, latest_change: Timestamp) -> Result<()> {
        for writer in self.writers(renewal).await? {
            if renewal::needs_last_sync(&writer, latest_change) {
                self.force(&writer.id).await?;
            }
        }
        Ok(())
    }

    async fn force(&self, writer: &Id) -> Result<()> {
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
            Renewed::AlreadyCurrent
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

/// The positions of the Secrets that have yet to sync.
fn pending(results: &[Renewed]) -> Vec<usize> {
    (0..results.len()).filter(|&n| results[n] == Renewed::NotSynced).collect()
}

fn keys_of(data: &Value) -> impl Iterator<Item = &String> {
    data.as_object().into_iter().flat_map(|data| data.keys())
}

fn last_change(secret: &Value) -> Option<Timestamp> {
    let secret = Secret::decode(secret, &DecodeOptions::default()).ok()?;
    Some(stamp::last_change(&secret, Timestamp::now())?.time())
}
