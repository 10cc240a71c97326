//! Getting new data into Secrets: by writing it, or by making ESO fetch it. Values are compared here and never shown.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::values::ValueFlags;
use crate::cluster::api::{self, Api, Url};
use crate::cluster::write;
use crate::model::credential::password::{passwords_in, share_a_field};
use crate::model::credential::secrets::SecretQuery;
use crate::model::findings::command::Command;
use crate::model::resource::external_secret::sync::Forcing;
use crate::model::resource::external_secret::{ExternalSecret, field_manager};
use crate::model::resource::id::Id;
use crate::model::resource::object::DecodeOptions;
use crate::model::resource::secret::{Secret, SecretWithWriters};
use crate::model::restart::rotation::{
    self, Circumstances, GivenKey, Refusal, RotationMethod, RotationResult, SeenChange,
};
use crate::model::staleness::stamp;
use crate::model::text::{count, some_of};
use crate::report::progress::Progress;
use crate::report::rotate::PlannedSecret;
use crate::report::terminal::complain;

/// A provider's own rotation may take minutes, so one sync is not enough.
const FORCE_EVERY: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(500);
/// How many Secrets are planned, forced or read at a time.
pub const AT_ONCE: usize = 16;

pub struct SecretRotation {
    pub plan: PlannedSecret,
    secret: SecretWithWriters,
    query: SecretQuery,
    url: Url,
    /// The whole Secret, as it was when the plan was made.
    before: Value,
    /// The same, once it has new data.
    after: OnceCell<Value>,
    /// In base64, by key. There are none for a forced sync.
    values: BTreeMap<String, String>,
}

impl SecretRotation {
    /// The inner error says why this Secret cannot be rotated.
    pub async fn plan(
        api: &Api,
        secret: SecretWithWriters,
        query: &SecretQuery,
        flags: &ValueFlags,
    ) -> Result<Result<Self, Refusal>> {
        let name = &secret.name;
        let Some(id) = secret.stored.as_ref().map(|stored| &stored.id) else { return Ok(Err(Refusal::Missing)) };
        let (url, before) = api.find(id).await?.with_context(|| format!("Secret {name} is gone"))?;
        let circumstances = Circumstances { is_immutable: before["immutable"] == true, has_values: flags.are_given() };
        let mut method = match rotation::choose(&secret, query, circumstances) {
            Ok(method) => method,
            Err(refusal) => return Ok(Err(refusal)),
        };

        let values = flags.read()?;
        let given = |(key, value): (&String, &String)| match before["data"].get(key) {
            Some(old) => GivenKey::existing(key, old == value),
            None => GivenKey::added(key, keys_of(&before["data"])),
        };
        let keys: Vec<_> = values.iter().map(given).collect();
        if let RotationMethod::Write(changing) = &mut method {
            let differ = keys.iter().filter(|key| key.is_new() || key.replaces_a_value());
            changing.extend(differ.map(|key| key.name.as_str().into()));
            ensure!(!changing.is_empty(), "no new data: Secret {name} already has these values");
        }

        let forced = secret.writers.iter().filter(|writer| method.writers().contains(&writer.id));
        let windows = forced.map(|writer| (writer.id.clone(), writer.syncing(Timestamp::now()))).collect();
        let generators =
            secret.writers.iter().filter(|writer| writer.has_generator && method.writers().contains(&writer.id));
        let generators = generators.map(|writer| writer.id.clone()).collect();
        let plan = PlannedSecret { id: id.clone(), method, keys, generators, windows };
        Ok(Ok(Self { plan, secret, query: query.clone(), url, before, after: OnceCell::new(), values }))
    }

    /// What this rotation may replace, by key.
    pub fn old_passwords(&self) -> Vec<(String, Vec<u8>)> {
        let all = Vec::from_iter(keys_of(&self.before["data"]).map(String::as_str));
        let keys = match &self.plan.method {
            RotationMethod::Write(keys) => keys.iter().map(|key| &**key).collect(),
            RotationMethod::ForceSync(_) => rotation::telling_keys(&self.secret, &self.query, &all),
        };
        let mut passwords = Vec::new();
        for key in keys {
            let value = value_of(&self.before, key);
            let parts = rotation::credentials_in(&self.secret, key, &value).into_iter().filter(|part| !part.is_empty());
            passwords.extend(parts.map(|part| (key.to_owned(), part.to_vec())));
        }
        passwords
    }

    /// Whether a key may have this password after the rotation too. It may if what we took for one is a text around it.
    pub fn keeps(&self, key: &str, password: &[u8]) -> bool {
        let Some(new) = self.after.get().map(|after| value_of(after, key)) else { return true };
        let was_whole_value = value_of(&self.before, key) == password;
        passwords_in(&new).contains(&password) || (was_whole_value && share_a_field(password, &new))
    }

    /// Whether the Secret has new data for what was asked about, and not only for something else.
    fn has_rotated(&self, after: &Value) -> bool {
        let keys: Vec<_> = keys_of(&self.before["data"]).chain(keys_of(&after["data"])).map(String::as_str).collect();
        let mut telling = rotation::telling_keys(&self.secret, &self.query, &keys).into_iter();
        telling.any(|key| self.before["data"][key] != after["data"][key] && !self.is_of_another_writer(key, after))
    }

    /// Where only the provider's answer names the keys, `managedFields` tell which ExternalSecret changed one.
    fn is_of_another_writer(&self, key: &str, secret: &Value) -> bool {
        let others = self.secret.writers.iter().filter(|writer| !self.plan.method.writers().contains(&writer.id));
        let managers: Vec<_> = others.map(|writer| field_manager(&writer.id.name)).collect();
        let mut entries = secret["metadata"]["managedFields"].as_array().into_iter().flatten();
        entries.any(|entry| {
            managers.iter().any(|manager| entry["manager"] == **manager)
                && !entry["fieldsV1"]["f:data"][format!("f:{key}")].is_null()
        })
    }

    /// The time of the change is on the API server's clock, where the Secret tells it.
    fn changed(&self, after: &Value) -> RotationResult {
        let after = self.after.get_or_init(|| after.clone());
        let at = match last_change(after) {
            Some(time) if Some(time) > last_change(&self.before) => time,
            _ => Timestamp::now(),
        };
        let (before, after) = (&self.before["data"], &after["data"]);
        let every_key: BTreeSet<_> = [before, after].into_iter().flat_map(keys_of).collect();
        let keys = every_key.into_iter().filter(|&key| before.get(key) != after.get(key));
        RotationResult::Changed(SeenChange { at, keys: keys.map(|key| key.as_str().into()).collect() })
    }
}

pub struct Rotator<'a> {
    pub api: &'a Api,
    pub field_manager: &'a str,
    pub timeout: Duration,
    /// The `secretwire wait` command for the same Secrets.
    pub wait_command: &'a Command,
}

/// How far the forced syncs have come, by each Secret's place in the plan.
struct SyncRun {
    results: Vec<RotationResult>,
    forced: Vec<u64>,
    /// The last request for each of these failed in a way that may pass.
    outages: BTreeMap<usize, String>,
}

impl SyncRun {
    fn note(&mut self, n: usize, result: Result<RotationResult>) {
        self.outages.remove(&n);
        match result {
            Ok(result) => self.results[n] = result,
            Err(error) if error.downcast_ref::<api::Error>().is_some_and(api::Error::may_pass) => {
                drop(self.outages.insert(n, format!("{error:#}")))
            }
            Err(error) => self.results[n] = RotationResult::Failed(format!("{error:#}")),
        }
    }
}

impl Rotator<'_> {
    /// Gives what became of each Secret. It is an error if none got new data.
    pub async fn carry_out(&self, rotations: &[SecretRotation]) -> Result<Vec<(Id, RotationResult)>> {
        match rotations {
            [only] if matches!(only.plan.method, RotationMethod::Write(_)) => {
                Ok(vec![(only.plan.id.clone(), self.write(only).await?)])
            }
            _ => self.sync_all(rotations).await,
        }
    }

    async fn write(&self, planned: &SecretRotation) -> Result<RotationResult> {
        let version = &planned.before["metadata"]["resourceVersion"];
        let patch = json!({"metadata": {"resourceVersion": version}, "data": planned.values});
        let url = planned.url.clone().with("fieldManager", self.field_manager);
        Ok(planned.changed(&self.api.patch(&url, &patch).await.context("cannot write the Secret")?))
    }

    async fn sync_all(&self, rotations: &[SecretRotation]) -> Result<Vec<(Id, RotationResult)>> {
        let mut run = SyncRun {
            results: vec![RotationResult::NotSynced; rotations.len()],
            forced: vec![0; rotations.len()],
            outages: BTreeMap::new(),
        };
        // A round that is under way when the time is over gets a moment more, so that even a timeout of zero forces and looks once.
        let deadline = Instant::now() + self.timeout;
        let _ = timeout_at(deadline + 4 * POLL, self.sync_until(rotations, &mut run, deadline)).await;
        let SyncRun { mut results, forced, outages } = run;
        for (n, cause) in outages {
            results[n] = RotationResult::Failed(cause);
        }
        let syncs = forced.into_iter().max().unwrap_or(0);
        let Some(latest_change) = rotation::latest_change(&results) else {
            for result in &results {
                if let RotationResult::Failed(cause) = result {
                    bail!("{cause}");
                }
            }
            let (timeout, syncs) = (self.timeout, count(syncs as usize, "forced sync"));
            bail!("no new data after {timeout:?} and {syncs}: {}", self.why_no_data(rotations).await?);
        };
        let synced = rotations.iter().zip(&results).filter(|(_, result)| {
            rotations.len() > 1 && matches!(result, RotationResult::Changed(_) | RotationResult::AlreadyCurrent)
        });
        let last_syncs =
            futures::stream::iter(synced).map(|(planned, _)| self.sync_a_last_time(planned, latest_change));
        for error in last_syncs.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await.into_iter().filter_map(Result::err)
        {
            complain(&format!("{error:#}; secretwire wait may hold until its next refresh"));
        }
        Ok(rotations.iter().map(|planned| planned.plan.id.clone()).zip(results).collect())
    }

    async fn sync_until(&self, rotations: &[SecretRotation], run: &mut SyncRun, deadline: Instant) {
        let (started, mut progress) = (Instant::now(), Progress::default());
        loop {
            let due = started.elapsed().as_secs() / FORCE_EVERY.as_secs() + 1;
            // A generator is forced only once, however long ESO takes, because each sync would rotate it again.
            let is_due = |&n: &usize| run.forced[n] < if rotations[n].plan.generators.is_empty() { due } else { 1 };
            let to_force: Vec<_> = pending(&run.results).into_iter().filter(is_due).collect();
            let mut forcing = futures::stream::iter(to_force)
                .map(async |n| (n, self.force_sync(&rotations[n]).await))
                .buffer_unordered(AT_ONCE);
            while let Some((n, (was_sent, result))) = forcing.next().await {
                run.forced[n] += u64::from(result.is_ok() || (was_sent && !rotations[n].plan.generators.is_empty()));
                run.note(n, result.map(|()| RotationResult::NotSynced));
            }

            sleep(POLL).await;
            let (round, changed_by) = (Instant::now(), rotation::latest_change(&run.results));
            let to_check: Vec<_> = pending(&run.results).into_iter().filter(|&n| run.forced[n] > 0).collect();
            let mut checking = futures::stream::iter(to_check)
                .map(async |n| (n, self.check(&rotations[n], changed_by).await))
                .buffer_unordered(AT_ONCE);
            while let Some((n, result)) = checking.next().await {
                run.note(n, result);
            }
            if pending(&run.results).is_empty() || Instant::now() >= deadline {
                return;
            }
            let names = some_of(pending(&run.results).into_iter().map(|n| rotations[n].plan.id.to_string()));
            progress.waiting_for(format!("the provider and ESO to give new data to {names}"));
            // Many Secrets are read less often.
            sleep(round.elapsed().saturating_sub(POLL)).await;
        }
    }

    /// Also says whether a patch was sent, which may have been applied even if it seems to have failed.
    async fn force_sync(&self, planned: &SecretRotation) -> (bool, Result<()>) {
        // They are read afresh, as the edit must differ from the last one.
        let writers = match self.writers(planned).await {
            Ok(writers) => writers,
            Err(error) => return (false, Err(error)),
        };
        let mut was_sent = false;
        for writer in writers {
            let patched = write::force_sync(self.api, &writer.forcing(), self.field_manager).await;
            // The API server answers 429 before it does anything.
            was_sent |= !patched.as_ref().is_err_and(|error| error.is(429));
            if let Err(error) = patched {
                return (was_sent, Err(error).with_context(|| format!("cannot force {}", writer.id)));
            }
        }
        (was_sent, Ok(()))
    }

    async fn sync_a_last_time(&self, planned: &SecretRotation, latest_change: Timestamp) -> Result<()> {
        for writer in self.writers(planned).await? {
            if rotation::needs_last_sync(&writer, latest_change) {
                write::force_sync(self.api, &writer.forcing(), self.field_manager)
                    .await
                    .with_context(|| format!("cannot force {}", writer.id))?;
            }
        }
        Ok(())
    }

    /// A push in the very second of the change could not be told from one before it.
    pub async fn push(&self, pushers: &[Id]) {
        for pusher in pushers {
            sleep(Duration::from_secs(1)).await;
            let forcing = Forcing { id: pusher.clone(), interval: None };
            if let Err(error) = write::force_sync(self.api, &forcing, self.field_manager).await {
                complain(&format!("cannot force {pusher}: {error}"));
            }
        }
    }

    /// `provider_changed_by` is when another of the Secrets got the new value, if one has.
    async fn check(&self, planned: &SecretRotation, provider_changed_by: Option<Timestamp>) -> Result<RotationResult> {
        // The ExternalSecrets are read first, because ESO writes the Secret before it reports the sync.
        let mut has_synced = false;
        if let Some(time) = provider_changed_by {
            has_synced =
                self.writers(planned).await?.iter().all(|writer| {
                    writer.failure.is_none() && writer.has_synced_since(time + SignedDuration::from_secs(1))
                });
        }
        let current: Value = self.api.get(&planned.url).await?;
        Ok(if planned.has_rotated(&current) {
            planned.changed(&current)
        } else if has_synced {
            RotationResult::AlreadyCurrent
        } else {
            RotationResult::NotSynced
        })
    }

    async fn writers(&self, planned: &SecretRotation) -> Result<Vec<ExternalSecret>> {
        let mut writers = Vec::new();
        for id in planned.plan.method.writers() {
            writers.push(ExternalSecret::decode(&find(self.api, id).await?.1, &DecodeOptions::default())?);
        }
        Ok(writers)
    }

    async fn why_no_data(&self, rotations: &[SecretRotation]) -> Result<String> {
        for planned in rotations {
            for writer in self.writers(planned).await? {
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
fn pending(results: &[RotationResult]) -> Vec<usize> {
    (0..results.len()).filter(|&n| results[n] == RotationResult::NotSynced).collect()
}

/// Empty for a key that the Secret lacks.
fn value_of(secret: &Value, key: &str) -> Vec<u8> {
    let encoded = secret["data"][key].as_str().unwrap_or_default();
    base64::engine::general_purpose::STANDARD.decode(encoded).unwrap_or_default()
}

fn keys_of(data: &Value) -> impl Iterator<Item = &String> {
    data.as_object().into_iter().flat_map(|data| data.keys())
}

fn last_change(secret: &Value) -> Option<Timestamp> {
    let secret = Secret::decode(secret, &DecodeOptions::default()).ok()?;
    Some(stamp::last_change(&secret, Timestamp::now())?.time())
}
